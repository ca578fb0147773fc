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
        ("http_proxy", "localhost,127.0.0.0/8", false),
    ] {
        lab.run_command(lab.command(&get).env(variable, &through).env("NO_PROXY", exceptions));
        assert_eq!(server.take_log().is_empty(), is_used, "{variable} {exceptions}");
        for request in proxy.take_log() {
            assert!(request.method == "GET" && request.is_for_proxy, "{request:?}");
            assert_eq!(request.header("proxy-authorization"), Some("Basic YW5uOnBAc3M="));
        }
    }
    let socks = format!("socks5://ann:hunter2@{}", proxy.address);
    let message = lab.fails(lab.command(&get).env("all_proxy", socks), 4);
    assert!(message.contains("proxy variables") && !message.contains("hunter"), "{message}");
}

#[test]
fn a_token_comes_from_a_variable_or_a_file_and_goes_to_its_own_folder_only() {
    let (lab, server) = served(1000);
    let other = Server::start(&lab);
    server.behave(|request, reply| {
        if request.header("authorization") != Some("Bearer hunter2") {
            *reply = Reply::of(401);
        }
    });
    let get = get_from(&server.url("r"));
    lab.refuses(&get, 4, "status 401");
    let line = format!("{} bearer hunter2", server.url("r"));
    lab.run_command(lab.command(&get).env("NDNSEAL_CREDENTIALS", &line));
    lab.write("tokens", format!("\u{feff}# The mirror\r\n\r\n{line}\r\n"));
    lab.run_command(lab.command(&get).env("NDNSEAL_CREDENTIALS_FILE", "tokens"));
    lab.write("config/ndnseal/credentials", &line);
    for line in [get.clone(), get_from(&other.url("r"))] {
        lab.run_command(lab.command(&line).env("XDG_CONFIG_HOME", lab.path("config")));
    }
    assert!(other.take_log().iter().all(|it| it.header("authorization").is_none()));

    let absent = lab.fails(lab.command(&get).env("NDNSEAL_CREDENTIALS_FILE", "absent"), 1);
    assert!(absent.contains("cannot read \"absent\""), "{absent}");
}

#[test]
fn credentials_cross_plain_http_to_another_machine_only_when_allowed() {
    let (lab, proxy) = served(1000);
    let command = |url: &str| {
        let mut command = lab.command(get_from("").replace("--connect", "").as_str());
        command.args(["--connect", url]).env("http_proxy", proxy.url(""));
        command.env("NDNSEAL_CREDENTIALS", "http://listed.test bearer hunter2");
        command
    };
    for url in ["http://ann:pw@mirror.test/r", "http://mirror.test/r?sig=1", "http://listed.test/r"]
    {
        assert!(lab.fails(&mut command(url), 2).contains("--allow-http-credentials"));
        assert!(proxy.take_log().is_empty());
        lab.run_command(command(url).arg("--allow-http-credentials"));
        assert!(!proxy.take_log().is_empty());
    }
    lab.run_command(&mut command(&proxy.url("r?sig=1")));
    assert!(proxy.take_log().iter().all(|request| !request.is_for_proxy));
}

#[test]
fn an_authority_must_be_a_certificate_in_pem() {
    let (lab, server) = served(10);
    let get = get_from(&server.url("r"));
    lab.refuses(&format!("{get} --tls-ca lab.cert"), 2, "holds no certificate in PEM");
    lab.refuses(&format!("{get} --tls-ca absent"), 1, "absent");
}
