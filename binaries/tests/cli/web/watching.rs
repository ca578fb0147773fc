//! Watching a repository on a web server.

use super::*;

#[test]
fn a_watcher_polls_the_index_with_conditional_requests() {
    let (lab, server) = served(100);
    server.behave(|request, reply| {
        if request.path.ends_with("/index") {
            let tag = format!("\"{}\"", blake3::hash(&reply.body));
            if request.header("if-none-match") == Some(&tag) {
                *reply = Reply::of(304);
            }
            reply.headers.push(("ETag", tag));
        }
    });
    let get = format!("{} --update --watch", get_from(&server.url("r")));
    let _worker = lab.watcher(&mut lab.command(&get), "log");
    let has_file = || (fs::read(lab.path("copy")).ok()? == lab.read("file")).then_some(());
    eventually("it has version 1", has_file);

    server.take_log();
    let idle = eventually("it asks again", || server.take_log().pop());
    assert!(idle.path.ends_with("/index") && idle.header("if-none-match").is_some(), "{idle:?}");
    lab.write("file", "second");
    lab.add("file", "/lab/file/v=2");
    eventually("it has version 2", has_file);
}
