//! Credentials and proxies.

use super::*;

#[test]
fn credentials_reach_their_own_server_only_and_are_never_printed() {
    let (lab, server) = served(1000);
    let other = Server::start(&lab);
    let elsewhere = other.url("");
    server.behave(move |request, reply| {
        let is_known = request.header("authorization") == Some("Basic YW5uOmh1bnRlcjI=");
        if !is_known || !request.query.starts_with("sig=hunter3") {
            *reply = Reply::of(401);
        } else if request.is_for_content() {
            *reply = Reply::of(307).with("Location", format!("{elsewhere}{}", &request.path[1..]));
        }
    });
    let address = server.address;
    let get = "ndnseal get /lab/file --trust lab.cert -o copy --force --trace trace --connect";
    for (line, url, status, said) in [
        (get, format!("http://ann:hunter2@{address}/r?sig=hunter3"), 0, "/lab/file"),
        (get, format!("http://ann:hunter4@{address}/r?sig=hunter3"), 4, "status 401"),
        (get, format!("http://ann:hunter/2@{address}/r"), 2, "bad port"),
        (get, format!("htp://ann:hunter2@{address}/r?sig=hunter3"), 2, "scheme"),
        ("ndnseal status --connect", format!("http://ann:hunter2@{address}"), 2, "scheme"),
    ] {
        let message = lab.fails(lab.command(line).arg(&url), status);
        let printed = [lab.read("stdout"), lab.read("trace"), message.into()].concat();
        let printed = String::from_utf8(printed).unwrap();
        assert!(printed.contains(said) && !printed.contains("hunter"), "{url}: {printed}");
    }
    let log = other.take_log();
    assert!(!log.is_empty());
    assert!(log.iter().all(|it| it.header("authorization").is_none() && it.query.is_empty()));
}

#[test]
fn the_proxy_variables_are_obeyed() {
    let (lab, server) = served(1000);
    let proxy = Server::start(&lab);
    let through = format!("http://ann:p%40ss@{}", proxy.address);
    let get = get_from(&server.url("r"));
    for (variable, exceptions, is_used) in [
        ("http_proxy", "", true),
        ("ALL_PROXY", "localhost", true),
        ("https_proxy", "", false),
        ("http_proxy", "localhost, 127.0.0.1", false),
    ] {
        lab.run_command(lab.command(&get).env(variable, &through).env("NO_PROXY", exceptions));
        assert_eq!(server.take_log().is_empty(), is_used, "{variable} {exceptions}");
        if is_used {
            let tunnel = proxy.take_log().remove(0);
            assert_eq!(tunnel.path, server.address.to_string());
            assert_eq!(tunnel.header("proxy-authorization"), Some("Basic YW5uOnBAc3M="));
        }
    }
    let socks = format!("socks5://ann:hunter2@{}", proxy.address);
    let message = lab.fails(lab.command(&get).env("all_proxy", socks), 2);
    assert!(
        message.contains("all_proxy names no HTTP") && !message.contains("hunter"),
        "{message}"
    );
}

#[test]
fn an_authority_must_be_a_certificate_in_pem() {
    let (lab, server) = served(10);
    let get = get_from(&server.url("r"));
    lab.refuses(&format!("{get} --tls-ca lab.cert"), 2, "holds no certificate in PEM");
    lab.refuses(&format!("{get} --tls-ca absent"), 1, "absent");
}
