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

/// Runs the cases, and returns all that was printed or stored, the journal included.
#[track_caller]
fn assert_no_leak(project: &Project) -> String {
    let outcome = project.assize(&["run", "--show-output", "-j1"]);
    let everything = outcome.ends_as_named().text.clone() + &project.everything_in("results");
    let leaks: Vec<_> = everything.lines().filter(|line| line.contains("LEAK")).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
    everything
}

#[test]
fn a_password_is_masked_however_it_is_quoted() {
    let server = Server::start(|request| reply(500, &[], serde_json::json!({"got": request.body}).to_string()));
    let cases = r#"
cases:
  failed_json: {steps: [{http: {url: "${env.URL}", json: {a: "${env.DB_PASSWORD}", b: "${env.DB_PASSWORD | tojson}"}}}]}
  failed_form: {steps: [{http: {url: "${env.URL}/${env.DB_PASSWORD}", form: {a: "${env.DB_PASSWORD | tojson}"}}}]}
  failed_run: {steps: [{run: [sh, -c, "cat; exit 1", "${env.DB_PASSWORD | tojson}"], stdin: "${[env.DB_PASSWORD] | tojson}"}]}
  failed_diff:
    steps: [{run: [echo, "${{'a': [env.DB_PASSWORD, 1]} | tojson}"], expect: {json: {equals: {a: [x]}}, stdout: "a\nb"}}]
  failed_pattern: {steps: [{run: echo, expect: {stdout: {contains: "${env.DB_PASSWORD}"}}}]}
  failed_bytes: {steps: [{run: [printf, '\377%s', "${env.DB_PASSWORD}"], expect: {raw_stdout: x}}]}
  failed_filter: {steps: [{run: "echo ${env.DB_PASSWORD | int}"}]}
"#;
    for password in ["LEAK' \"LEAK", "LEAK\\'\u{1b}é\u{a0}LEAK", "LEAK\n'<&>\tLEAK"] {
        let project = Project::new(cases).env("URL", &server.url).env("DB_PASSWORD", password);
        assert!(assert_no_leak(&project).contains(r#"--data-raw '{"a":"[masked]""#));
    }
}

#[test]
fn names_tell_in_commands_bodies_undos_and_unsaved_output() {
    let server = Server::start(|request| reply(200, &[], &request.body));
    let cases = r#"
cases:
  passed_flags:
    steps:
      - run: [echo, "--password=LEAK '1", --api-key, LEAK-flag, DB_PASS=LEAK2, --sort-key=created_at]
      - run: [sh, -c, "echo --token='LEAK in a script'"]
      - {run: cat, stdin: "user=me\npassword=LEAK3"}
  passed_bodies:
    steps:
      - http: {url: "${env.URL}", body: "user=me&password=LEAK%274+x"}
      - http: {url: "${env.URL}", body: '{"client_secret": "LEAK5"}'}
  passed_undo:
    vars: {word: "${'LE' ~ 'AK6'}"}
    steps:
      - {run: cat login.json, undo: {run: "echo ${json.session.access_token} --password ${word}"}}
      - run: [sh, -c, "grep -rh session results | grep payload"]
  failed_save: {steps: [{run: cat other.json, save: {token: json.tokn}}]}
  failed_save_of_text: {steps: [{run: cat other.txt, save: {token: json.token}}]}
  failed_save_of_a_word: {steps: [{run: cat word.txt, save: {token: json.token}}]}
  skipped: {markers: [destructive], steps: [{run: "login --password LEAK-unused"}]}
"#;
    let project = Project::new(cases)
        .env("URL", &server.url)
        .file("login.json", r#"{"session": {"access_token": "LEAK-read"}}"#)
        .file("other.json", r#"{"data": [{"refresh_token": "LEAK-json"}]}"#)
        .file("other.txt", "Welcome\napi_key: LEAK-text\n")
        .file("word.txt", "LEAK-word\n");
    let everything = assert_no_leak(&project);
    for shown in ["--sort-key=created_at", "user=me&password=[masked]", "can't save `token`", r#""secret":"lost""#] {
        assert!(everything.contains(shown), "{shown}");
    }
}

#[test]
fn names_tell_in_connection_strings_files_and_every_form_of_a_flag() {
    let cases = r#"
cases:
  failed_dsn: {steps: [{run: 'false "host=db user=me password=LEAK1" "Server=x;Password=LEAK2;" "password=LEAK3 host=db"'}]}
  failed_curl: {steps: [{run: 'false curl --user=me:LEAK4 -su me:LEAK5 -ume:LEAK6'}]}
  failed_flags: {steps: [{run: 'false --password -LEAK7 --token=LEAK-token --secret LEAK8aaaaaaaaaaaaaaaa --secret=LEAK-b --secret LEAKc --private-key=LEAKdddd'}]}
  failed_yaml: {steps: [{run: 'false', stdin: "db:\r\n  password: LEAK9=x # mine\r\n  api_key: 'LEAK-quoted'\r\n"}]}
  failed_list: {steps: [{run: 'false', stdin: '{"api_keys": ["LEAK-listed"]}'}]}
  failed_write:
    steps:
      - write: {path: "${tmp}/.env", text: "DB_PASSWORD=LEAK(a&b\nexport API_TOKEN=\"LEAK-exported\"\n"}
      - {run: "cut -d= -f2 ${tmp}/.env", expect: {exit: 1}}
  failed_variable: {steps: [{run: 'sh -c "echo $ROUTING_KEY; false"', env: {ROUTING_KEY: LEAK-routing}}]}
"#;
    assert!(assert_no_leak(&Project::new(cases)).contains("host=db user=me password=[masked]"));
}

#[test]
fn names_files_switches_and_source_code_are_no_secrets() {
    let flags = "--hash-key=order_id --ssh-key deploy/id_rsa --tls-key server.key --secret my-config \
        --auth-token-env=MY_TOKEN_VAR --two-pass true";
    let code = "token = get_token()\nf(a=1, password=password)\nself.password = password\npassword: String,\n\
        PASSWORD=$FROM_ENV\nsecret = os.environ['X']\nhash_key: customer_id";
    let cases = format!(
        r#"
cases:
  passed_flags: {{steps: [{{run: 'echo {flags} --secret test-${{unique}}'}}]}}
  passed_code: {{steps: [{{run: cat, stdin: {code:?}}}]}}
  failed_save: {{steps: [{{run: "echo password: required", save: {{id: json.id}}}}]}}
"#
    );
    let outcome = Project::new(&cases).assize(&["run", "--show-output"]);
    outcome.ends_as_named().says(flags).says("password: required").never_says("[masked]");
    assert_eq!(outcome.record("t::passed_code")["steps"][0]["outputs"]["stdout"], code);
}

#[test]
fn no_secret_is_forgotten_however_many_follow() {
    let links: String = (0..3000).map(|number| format!("http://h/?token=LEAK-{number:05}\n")).collect();
    let cases = "
cases:
  passed_first: {steps: [{run: cat links}]}
  passed_second: {steps: [{run: [cut, -d=, -f2, links]}]}";
    assert_no_leak(&Project::new(cases).file("links", links));
}

#[test]
fn an_identifier_is_no_secret_so_a_snapshot_sees_it_change() {
    for name in ["primary_key", "sortKey", "object_key", "next_token"] {
        let cases = format!(
            "cases: {{a: {{steps: [{{run: 'echo ${{env.COLUMN}}', save: {{{name}: stdout}}, expect: {{stdout: {{snapshot: true}}}}}}]}}}}"
        );
        let project = Project::new(&cases).file("assize.toml", "not_secrets = ['NEXT_TOKEN']");
        project.assize_with(&["run", "--update-snapshots"], &[("COLUMN", "customer_id")]).exits(0);
        project
            .assize_with(&["run"], &[("COLUMN", "wrong_column")])
            .exits(1)
            .says("-customer_id")
            .says("+wrong_column");
    }
}

#[test]
fn an_agents_options_tell_their_secrets() {
    let server = crate::support::Server::start(|_| crate::support::reply(500, &[], ""));
    let cases =
        "agents: {bot: {protocol: openai, url: '${env.URL}', model: m, options: {meta: {api_token: ZZoption123}}}}
cases: {failed: {steps: [{chat: hi}]}}";
    let project = Project::new(cases).env("URL", &server.url);
    project.run().exits(1).says(r#""api_token":"[masked]""#).never_says("ZZoption");
    assert!(!project.everything_in("results").contains("ZZoption"));
}

#[test]
fn a_secret_stays_masked_through_a_codec_in_long_text_bytes_and_a_query() {
    let cases = r#"
cases:
  failed_long: {steps: [{expect: {"read('long.txt') | hex": x}}]}
  failed_bytes: {steps: [{expect: {"read('bytes.dat') | hex": x}}]}
  failed_long_base64: {steps: [{expect: {"(env.ENCODED_TOKEN ~ 'YWFh' * 5000) | from_base64": x}}]}
  failed_query: {steps: [{expect: {"('/?a=' ~ env.QUERY_TOKEN) | url_query": x}}]}
"#;
    let project = Project::new(cases)
        .file("long.txt", "Zq7hunter2xy".to_owned() + &" a".repeat(9000))
        .file("bytes.dat", b"\xffZq8hunter2xy")
        .env("LONG_TOKEN", "Zq7hunter2xy")
        .env("BYTES_TOKEN", "Zq8hunter2xy")
        .env("ENCODED_TOKEN", "aGlkZGVuLXZhbHVl")
        .env("QUERY_TOKEN", "Qp%41x+9%2fzz");
    let outcome = project.run();
    outcome.ends_as_named();
    let stored = project.everything_in("results");
    for converted in ["68756e746572", "hidden-value", "QpAx 9"] {
        outcome.never_says(converted);
        assert!(!stored.contains(converted), "{converted}");
    }
}
