//! The pages of a catalogue, as a consumer reads them.

use ndnseal_format::catalog::{Page, Query};

use crate::fixture::name;

/// A page that is taken brings its reader forward, stays under the prefix, and encodes back.
pub(crate) fn check(input: &[u8]) {
    let query = query();
    let Some(page) = Page::decode(&query, input) else { return };
    assert!(page.versions.iter().all(|it| it.0.starts_with(&query.prefix)));
    assert!(page.versions.iter().all(|it| Some(it) > query.after.as_ref()));
    assert!(!page.has_more || !page.versions.is_empty());
    let again = Page::decode(&query, page.packet(&query, &query.name()).content()).unwrap();
    assert_eq!((again.versions, again.has_more), (page.versions.clone(), page.has_more));

    let next = Query { after: page.versions.last().cloned(), ..query };
    assert_eq!(Query::parse(&next.name()), Some(next));
}

fn query() -> Query {
    Query { prefix: name("/a"), producer: None, heard: vec![7], after: Some((name("/a/b"), 2)) }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let query = query();
    let mut page = Page::new(1);
    for (prefix, version) in [("/a/b", 3), ("/a/b/c", 0), ("/a/32=d", u64::MAX)] {
        assert!(page.offer(&query, &name(prefix), version).is_continue());
    }
    vec![page.packet(&query, &query.name()).content().into()]
}
