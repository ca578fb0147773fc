//! AWS's settings, and buckets that misbehave. The test's own web server plays S3 and every
//! service that gives credentials.

use super::server::Request;
use super::*;

const LIST: &str = "ndnseal repo list --repo s3://r";
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "ENV"), ("AWS_SECRET_ACCESS_KEY", "hunter2")];

/// The bucket `r` is the lab's repository.
fn bucket() -> (Lab, Server) {
    let (lab, server) = served(10);
    server.behave(play_aws);
    (lab, server)
}

fn play_aws(request: &Request, reply: &mut Reply) {
    let keys = |id: &str| {
        let expiry = r#""Token": "t", "Expiration": "2999-01-01T00:00:00Z""#;
        format!(r#"{{"AccessKeyId": "{id}", "SecretAccessKey": "hunter2", {expiry}}}"#)
    };
    let said = match &*request.path {
        "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" => "role".into(),
        "/latest/meta-data/iam/security-credentials/role" => keys("INSTANCE"),
        "/container" => keys("CONTAINER"),
        "/" => "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
            <AccessKeyId>WEB</AccessKeyId><SecretAccessKey>hunter2</SecretAccessKey>
            <SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
            .into(),
        _ => {
            reply.headers.push(("ETag", "\"e\"".into()));
            return reply.headers.push(("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT".into()));
        }
    };
    *reply = Reply::of(200).saying(said);
}

/// `line`, for which S3, STS and the instance metadata are all at `server`, with `variables`.
fn command(lab: &Lab, server: &Server, line: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = lab.command(line);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
        command.env_remove(name);
    }
    command.env("AWS_ENDPOINT_URL", server.url(""));
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.url(""));
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("PATH", format!("{}:/usr/bin:/bin", lab.path("bin").display()));
    command.envs(variables.iter().copied());
    command
}

/// The key and the region of the latest request.
fn signer(server: &Server) -> String {
    let request = server.take_log().pop().unwrap();
    let (_, scope) = request.header("authorization").unwrap().split_once("Credential=").unwrap();
    let parts: Vec<_> = scope.split('/').collect();
    format!("{} {}", parts[0], parts[2])
}

/// Writes a program that prints the credentials `id`.
fn write_helper(lab: &Lab, name: &str, id: &str) {
    let json = format!(r#"{{"Version": 1, "AccessKeyId": "{id}", "SecretAccessKey": "hunter2"}}"#);
    lab.write("script", format!("#!/bin/sh\necho '{json}'\n"));
    lab.run(&format!("install -D script bin/{name}"));
}

#[test]
fn credentials_are_taken_in_the_order_of_the_aws_tools() {
    let (lab, server) = bucket();
    lab.write("token", "secret");
    write_helper(&lab, "helper", "PROCESS");
    write_helper(&lab, "aws", "EXPORTED");
    let container = server.url("container");
    let mut variables = Vec::new();
    let mut config = String::from("[default]\n");
    let expect = |variables: &[_], config: &str, id: &str| {
        lab.write(".aws/config", config);
        lab.run_command(&mut command(&lab, &server, LIST, variables));
        assert_eq!(signer(&server), format!("{id} us-east-1"));
    };

    // Each source outranks those before it.
    variables.push(("AWS_EC2_METADATA_DISABLED", "false"));
    expect(&variables, &config, "INSTANCE");
    variables.push(("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container));
    variables.push(("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"));
    expect(&variables, &config, "CONTAINER");
    config += "aws_access_key_id = CONFIG\naws_secret_access_key = hunter2\n";
    expect(&variables, &config, "CONFIG");
    config += "credential_process = helper --for 'a b'\n";
    expect(&variables, &config, "PROCESS");
    lab.write(".aws/credentials", "[default]\naws_access_key_id=FILE\naws_secret_access_key=x");
    expect(&variables, &config, "FILE");
    expect(&variables, &format!("{config}sso_session = work\n"), "EXPORTED");
    variables.extend([("AWS_WEB_IDENTITY_TOKEN_FILE", "token"), ("AWS_ROLE_ARN", "arn")]);
    expect(&variables, &config, "WEB");
    config += "role_arn = arn\nsource_profile = other\n";
    expect(&variables, &config, "EXPORTED");
    variables.extend(KEYS);
    expect(&variables, &config, "ENV");
}

#[test]
fn a_profile_gives_the_keys_the_region_and_the_endpoint() {
    let (lab, server) = bucket();
    let wrong = Server::start(&lab);
    let (right, wrong) = (server.url(""), wrong.url("wrong"));
    let config = format!(
        "\u{feff}[default]\nregion = nowhere\nendpoint_url = {wrong}\n\n# Ours\n\
         [profile Lab]\nregion = eu-north-1\nendpoint_url = {wrong}\nservices = own\n\
         [services own]\nsts =\n  endpoint_url = {wrong}\ns3 =\n  endpoint_url = {right}\n"
    );
    lab.write("config", config.replace('\n', "\r\n"));
    lab.write(".aws/credentials", "[Lab]\naws_access_key_id = LAB\naws_secret_access_key = a#b");
    let profile = [("AWS_PROFILE", "Lab"), ("AWS_CONFIG_FILE", "config"), ("AWS_ENDPOINT_URL", "")];
    for (more, expected) in [
        (&[][..], "LAB eu-north-1"),
        (&[("AWS_DEFAULT_REGION", "second")], "LAB second"),
        (&[("AWS_DEFAULT_REGION", "second"), ("AWS_REGION", "first")], "LAB first"),
        (&[("AWS_ENDPOINT_URL", &*wrong), ("AWS_ENDPOINT_URL_S3", &*right)], "LAB eu-north-1"),
    ] {
        lab.run_command(&mut command(&lab, &server, LIST, &[&profile, more].concat()));
        assert_eq!(signer(&server), expected);
    }
}

#[test]
fn bad_settings_are_named_and_no_later_source_is_tried() {
    let (lab, server) = bucket();
    lab.write(".aws/config", "[profile broken]\ncredential_process = echo locked >&2; exit 1");
    let metadata = ("AWS_EC2_METADATA_DISABLED", "false");
    for (variables, status, cause) in [
        (&[][..], 1, "there are no AWS credentials"),
        (&[("AWS_PROFILE", "broken"), metadata], 1, "failed (locked)"),
        (&[("AWS_PROFILE", "absent"), metadata], 2, "profile \"absent\" does not exist"),
        (&[KEYS[0], metadata], 2, "has no secret key"),
        (&[("AWS_ACCESS_KEY_ID", "a\nb"), KEYS[1]], 2, "stray character"),
        (&[KEYS[0], KEYS[1], ("AWS_REGION", "a b")], 2, "is no AWS region"),
        (&[KEYS[0], KEYS[1], ("AWS_ENDPOINT_URL", "127.0.0.1:1")], 2, "https://HOST:PORT"),
    ] {
        let message = lab.fails(&mut command(&lab, &server, LIST, variables), status);
        assert!(message.contains(cause) && !message.contains("hunter"), "{message}");
    }
    assert!(server.take_log().is_empty());
}

#[test]
fn a_bucket_in_another_region_is_followed_there() {
    let (lab, server) = bucket();
    server.behave(|request, reply| {
        play_aws(request, reply);
        if !request.header("authorization").unwrap().contains("/eu-west-2/") {
            *reply = Reply::of(301).with("x-amz-bucket-region", "eu-west-2");
        }
    });
    lab.run_command(&mut command(&lab, &server, LIST, &KEYS));
    assert_eq!(signer(&server), "ENV eu-west-2");
}

#[test]
fn a_server_that_ignores_a_condition_is_read_and_not_written() {
    let (lab, server) = bucket();
    lab.write("other", "other");
    for (honoured, otherwise) in
        [("none", 200), ("if-none-match", 200), ("if-match", 200), ("", 501)]
    {
        server.behave(move |request, reply| {
            play_aws(request, reply);
            if request.method != "GET" {
                let status = if request.header(honoured).is_some() { 412 } else { otherwise };
                *reply = Reply::of(status).with("ETag", "\"e\"");
            } else if request.query.contains("list-type") {
                *reply = Reply::of(200).saying("<ListBucketResult></ListBucketResult>");
            }
        });
        lab.run_command(&mut command(&lab, &server, LIST, &KEYS));
        for change in ["add other --name /lab/other --key lab.key", "remove /lab/file"] {
            let line = format!("ndnseal repo {change} --repo s3://r");
            let message = lab.fails(&mut command(&lab, &server, &line, &KEYS), 4);
            assert!(message.contains("does not honour conditional writes"), "{message}");
        }
        let log = server.take_log();
        assert!(log.iter().all(|it| it.method == "GET" || it.path == "/r/work/conditions"));
    }
}
