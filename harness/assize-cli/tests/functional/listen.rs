//! The `listen` step, and `received`.

use crate::support::Project;

#[test]
fn the_first_rule_that_fits_answers_and_every_request_is_kept() {
    let project = Project::new(
        r#"
cases:
  passed:
    vars: {rate: 1.5}
    steps:
      - listen:
          - {when: request.json.kind == 'echo', body: "${request.json.text}", headers: {X-Seen: [a, b]}}
          - {when: request.path == '/rates', json: {eur: "${rate}"}}
          - {when: request.index == 2, status: 503, delay: 50ms}
          - {status: 204}
        save: {hook: url}
      - expect: {received(hook): []}
      - http: GET ${hook}/rates?base=usd&tag=a+b&tag=%C3%A9
        expect: {json.eur: 1.5, "headers['content-type']": application/json}
      - http: {url: "${hook}/in", json: {kind: echo, text: hi}, headers: {X-Event: push}}
        expect: {body: hi, "headers['x-seen']": "a, b"}
      - http: {url: "${hook}/in", form: {a: "1 & 2"}}
        expect: {status: 503, ms: {gte: 50}}
      - http: DELETE ${hook}/in
        expect: {status: 204}
      - expect:
          received(hook) | map(attribute='method') | list: [GET, POST, POST, DELETE]
          received(hook)[0].query: {equals: {base: usd, tag: [a b, é]}}
          received(hook)[0].json: {exists: false}
          received(hook)[1].headers['X-EVENT']: push
          received(hook)[1].body: '{"kind":"echo","text":"hi"}'
          received(hook)[2].form.a: 1 & 2
          received(hook ~ '/in') | length: 3
"#,
    );
    let outcome = project.run();
    outcome.ends_as_named().exits(0).never_says("no rule");
}

#[test]
fn a_request_without_an_answer_is_a_warning() {
    let project = Project::new(
        r#"
cases:
  passed:
    steps:
      - listen: {when: request.path == '/echo', body: "${request.json.text}"}
        save: {hook: url}
      - {http: "GET ${hook}/other", expect: {status: 404}}
      - {http: "GET ${hook}/echo", expect: {status: 500}}
      - expect: {received(hook) | length: 2}
"#,
    );
    let outcome = project.run();
    let warnings = outcome.ends_as_named().record("t::passed")["warnings"].to_string();
    assert!(warnings.contains("`GET /other` got 404: no rule of `listen` fits it"), "{warnings}");
    assert!(
        warnings.contains("`GET /echo` got 500: its rule can't answer: `request.json.text` is missing"),
        "{warnings}"
    );
}

#[test]
fn a_listener_lasts_as_long_as_its_case_or_fixture() {
    let project = Project::new(
        r#"
fixtures:
  rates:
    scope: run
    steps: [{listen: {json: 1}, save: {url: url}}]
cases:
  passed_shared:
    needs: [rates]
    steps:
      - http: GET ${rates.url}/mine
        undo: [{http: "DELETE ${rates.url}/mine"}]
      - expect: {"received(rates.url ~ '/mine') | length": 1}
  passed_held:
    steps:
      - listen: {delay: 1h}
        save: {hook: url}
      - write: {path: url.txt, text: "${hook}"}
      - first_of: [{http: "GET ${hook}", timeout: 100ms}, {expect: {received(hook) | length: 1}, retry: {for: 20s}}]
  failed_late:
    steps:
      - {listen: {status: 204}, save: {hook: url}}
      - http: GET ${hook}/ping
      - expect: {"received(hook)[1].path": /in, "received(hook ~ '/in')[0].path": /in}
  failed_unknown:
    steps: [{expect: {"received('http://127.0.0.1:1')": []}}]
"#,
    );
    project
        .run()
        .ends_as_named()
        .says("isn't the `url` of a running `listen` step")
        .says("1 request came: GET /ping")
        .says("no request has come");
}

#[test]
fn what_a_listener_keeps_is_bounded_and_masked() {
    let project = Project::new(
        r#"
cases:
  failed_full:
    steps:
      - {listen: {status: 204}, save: {hook: url}}
      - each: [1, 2]
        steps: [{http: {url: "${hook}", body: {file: large.txt}}}]
      - expect: {received(hook) | length: 1}
  failed_secret:
    steps:
      - {listen: {status: 204}, save: {hook: url}}
      - run: [bash, call.sh, "${hook | capture(':(\\\\d+)')}"]
      - expect: {received(hook): []}
"#,
    )
    .file("large.txt", "a".repeat(700_000))
    .file(
        "call.sh",
        r#"exec 3<>/dev/tcp/127.0.0.1/$1
printf 'POST /?api_key=query-s3cret-1 HTTP/1.0\r\nAuthorization: Bearer header-s3cret-2\r\nContent-Length: 28\r\n\r\n{"password":"body-s3cret-3"}' >&3
cat <&3"#,
    )
    .file("assize.toml", "limits.output_mib = 1");
    let outcome = project.run();
    outcome.ends_as_named().says("requests are past the limit of 1 MiB").says("api_key").never_says("s3cret");
    assert!(!project.everything_in("results").contains("s3cret"));
}

#[test]
fn mistakes_in_rules_are_found_when_loading() {
    let project = Project::new(
        r#"
cases:
  a:
    steps:
      - listen: []
      - listen: [{status: 99}, {json: 1, body: x}]
  b:
    steps:
      - listen: {when: reqest.path == '/'}
"#,
    );
    (project.run().says("`listen` needs a rule").says("`99` isn't a status").says("has `json` and `body`"))
        .says("this rule never answers")
        .says("did you mean `request`");
}

#[test]
fn malformed_json_is_no_pass_and_fields_tell_their_secrets() {
    let cases = r#"
x-listen: &listen {listen: [{json: {access_token: ZZrule12345}}], save: {hook: url}}
x-malformed: &malformed {http: {url: "${hook}", headers: {Content-Type: application/json}, body: '{"email": "a",}'}}
cases:
  failed: {steps: [*listen, *malformed, {expect: {"received(hook)[0].json.email": {exists: false}}}]}
  passed: {steps: [*listen, *malformed, {expect: {"received(hook)": {length: 1}, "received(hook)[0].body": {contains: email}}}]}
  failed_with_an_upload:
    steps:
      - *listen
      - {sh: 'printf "$BODY" > "$FILE"', env: {FILE: "${tmp}/body", BODY: '\055-b\r\nContent-Disposition: form-data; name="password"\r\n\r\nZZ\160art123\r\n--b--\r\n'}}
      - http: {url: "${hook}", headers: {Content-Type: multipart/form-data; boundary=b}, body: {file: "${tmp}/body"}}
      - expect: {"received(hook)[0].body": other}
"#;
    let project = Project::new(cases);
    project.run().ends_as_named().says("the request's body isn't valid JSON").never_says("ZZpart");
    let stored = project.everything_in("results");
    assert!(!stored.contains("ZZpart") && !stored.contains("ZZrule"));
}

#[test]
fn no_filter_or_matcher_reads_past_json_that_is_malformed_or_repeats_a_key() {
    let refused = [
        ("R | map(attribute='json') | first", "{not_equals: 1}"),
        ("R | map(attribute='json.role', default='x') | list", "[x]"),
        ("R | selectattr('json.role', 'defined') | list", "[]"),
        ("R | rejectattr('json.role', 'undefined') | list", "[]"),
        ("R | groupby('json.role', default='x') | length", "1"),
        ("R | first | attr('json') is mapping", "false"),
        ("R | jsonpath('$..role')", "{not_contains: admin}"),
        ("R | tojson", "{not_contains: other}"),
        ("R ~ ''", "{not_contains: other}"),
        ("R[0] != R[0]", "false"),
        ("R", "{not_contains: other}"),
        ("R", "{not_contains: [q1, q2, q3, q4, q5, q6, q7, q8, q9]}"),
        ("R", "{all: {includes: {json: [1]}}}"),
        ("R", "{schema: {items: {properties: {json: {properties: {role: {const: x}}}}}}}"),
    ];
    let allowed = [
        ("R", "{length: 1, not_equals: [], all: {includes: {path: /}}}"),
        ("R | first", "{type: object}"),
        ("R[1 - 1].path", "/"),
        ("R | selectattr('path', 'eq', '/') | sort(attribute='index') | map(attribute='method') | list", "[POST]"),
    ];
    for (body, reason) in
        [(r#"{"role": "admin", "role": "guest"}"#, "repeats the key `role`"), (r#"{"role": 1,}"#, "isn't valid JSON")]
    {
        let mut cases = "cases:\n".to_owned();
        for (verdict, checks) in [("failed", &refused[..]), ("passed", &allowed[..])] {
            for (index, (subject, matchers)) in checks.iter().enumerate() {
                let subject = subject.replace('R', "received(hook)");
                cases += &format!(
                    r#"
  {verdict}_{index}:
    steps:
      - {{listen: {{status: 204}}, save: {{hook: url}}}}
      - http: {{url: "${{hook}}", headers: {{Content-Type: application/json}}, body: '{body}'}}
      - expect: {{"{subject}": {matchers}}}
"#
                );
            }
        }
        cases += &format!(
            r#"
  failed_{}:
    steps:
      - {{listen: {{status: 204}}, save: {{hook: url}}}}
      - http: {{url: "${{hook}}", headers: {{Content-Type: application/json}}, body: '{body}'}}
      - http: {{url: "${{hook}}", json: "${{received(hook)[0]}}"}}
"#,
            refused.len()
        );
        let project = Project::new(&cases);
        let outcome = project.run();
        outcome.ends_as_named();
        for index in 0..=refused.len() {
            let record = outcome.record(&format!("t::failed_{index}")).to_string();
            assert!(record.contains(reason), "{record}");
        }
    }
}
