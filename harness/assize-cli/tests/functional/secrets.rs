//! No secret leaves the engine.

use crate::support::{Project, Server, reply};

#[test]
fn every_kind_of_secret_is_masked_everywhere() {
    let server = Server::start(|request| match request.path.as_str() {
        "/chat/completions" => {
            reply(200, &[], r#"{"choices": [{"finish_reason": "stop", "message": {"content": "{\"findings\": []}"}}]}"#)
        }
        _ => reply(
            302,
            &["Set-Cookie: sid=LEAK%3Acookie", "Location: /?access_token=LEAK-redirect"],
            format!("{request:?} LEAK:cookie"),
        ),
    });
    let cases = r#"
cases:
  failed:
    judge: true
    vars: {users: [{password: LEAK-nested}], short: "${'LEAKq' | secret}"}
    steps:
      - run: echo LEAK-later ${users} ${short} ${env.PIN} ${env.FROM_HOME} ${env.SERVICE} pg://me:LEAK-url@db
      - run: echo ${env.DB_PASS | base64} ${env.DB_PASS | urlencode} ${env.DB_PASS | tojson} ${('me:' ~ env.DB_PASS) | base64}
      - {run: echo LEAK-later, expect: {stdout: {snapshot: true}}}
      - save: {apiKey: "'LEAK-later'"}
      - http:
          url: ${env.URL}/x?secret=LEAK-query
          headers: {Authorization: Bearer LEAK-bearer, X-Api-Key: LEAK-header}
        expect: {status: 302, body: "${env.DB_PASS}", "headers.location": x}
  skipped: {markers: [destructive], steps: [{run: "psql pg://me:LEAK-unused@db"}]}
  error: {steps: [{http: {url: "${env.UNSET}", headers: {Authorization: Bearer LEAK-unrendered}}}]}
"#;
    let project =
        Project::new(cases).file("~/.env.secrets", "FROM_HOME=LEAK-home").file("assize.toml", "secrets = ['PIN']");
    let project = project
        .env("PIN", "ø7")
        .env("DB_PASS", "LEAK \"&/é")
        .env("SERVICE", "http://h/?api_key=LEAK-env")
        .env("URL", &server.url);
    let project = project
        .env("EVAL_AGENT_JUDGE", 1)
        .env("EVAL_JUDGE__BACKEND", "openai")
        .env("EVAL_JUDGE__MODEL", "m")
        .env("EVAL_JUDGE__BASE_URL", &server.url);
    let outcome = project.assize_with(&["run", "--update-snapshots", "--show-output"], &[("RUST_LOG", "trace")]);
    let prompt = server.requests().pop().unwrap();
    assert_eq!(prompt.path, "/chat/completions");
    let everything = [
        &outcome.ends_as_named().text,
        &project.everything_in("results"),
        &project.everything_in("cases/snapshots"),
        &prompt.body,
    ]
    .map(String::as_str)
    .concat();
    // As it is, in base64, and the short one.
    for secret in ["LEAK", "TEVBSy", "ø7"] {
        let leaks: Vec<_> = everything.lines().filter(|line| line.contains(secret)).collect();
        assert!(leaks.is_empty(), "{secret}: {leaks:#?}");
    }
}

#[test]
fn checks_see_real_values_and_names_are_never_masked() {
    let cases = "cases: {passed: {steps: [{run: printenv A_SECRET, expect: {stdout: {length: 6, equals: passed}}}]}}";
    let outcome = Project::new(cases).env("A_SECRET", "passed").run();
    assert_eq!(outcome.ends_as_named().record("t::passed")["steps"][0]["outputs"]["stdout"], "[masked]");
}

#[test]
fn one_cases_secret_leaves_anothers_snapshot_alone() {
    let cases = "cases: {a: {vars: {password: admin}, steps: [{run: 'true'}]}, b: {steps: [{run: echo admin, expect: {stdout: {snapshot: true}}}]}}";
    let project = Project::new(cases);
    project.assize(&["run", "-j1", "--update-snapshots"]).exits(0);
    project.assize(&["run", "t::b"]).exits(0);
}

#[test]
fn a_load_error_shows_no_secret_on_its_line() {
    let project = Project::new("cases: {a: {env: {PGPASSWORD: hunter22}, stesp: [{run: 'psql pg://me:letmein@db'}]}}");
    project.run().exits(2).says("[masked]").never_says("hunter22").never_says("letmein");
}

#[test]
fn a_password_is_masked_in_a_json_body_and_in_a_url_that_it_spoils() {
    let server = Server::start(|request| reply(400, &[], &request.body));
    let cases = r#"
cases:
  failed:
    steps:
      - http: {url: "${env.URL}", json: {user: {password: "${'first' ~ 'word'}"}, key: a-plain-id, pass: "${unique}", name: "for ${unique}"}}
        undo: {http: {url: "${env.URL}", json: [{api_token: "${env.PLAIN}"}]}}
  error: {steps: [{http: "GET ${env.SPOILT}"}]}
"#;
    let project = Project::new(cases).env("URL", &server.url).env("PLAIN", "secondword");
    let project = project.env("SPOILT", server.url.replace("://", "://me:Zk/thirdword@"));
    let everything = project.run().ends_as_named().text.clone() + &project.everything_in("results");
    assert!(everything.contains("a-plain-id") && !everything.contains("for [masked]"));
    for secret in ["firstword", "secondword", "thirdword"] {
        assert!(!everything.contains(secret), "{secret}");
    }
}
