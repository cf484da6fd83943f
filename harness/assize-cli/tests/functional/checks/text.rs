//! `contains_any`, `in_order` and `ignore_case`.

use crate::support::*;

#[test]
fn each_holds_only_where_it_should() {
    let checks = [
        ("passed", "text: {contains_any: [Rome, Paris]}"),
        ("passed", "text: {contains_any: [1.10, x]}"),
        ("failed", "text: {contains_any: [Rome, paris]}"),
        ("failed", "text: {contains_any: []}"),
        ("failed", "text: {contains_any: [Rome, '']}"),
        ("passed", "list: {contains_any: [look, Pay]}"),
        ("failed", "list: {contains_any: [look, Pa]}"),
        ("failed", "1: {contains_any: [1]}"),
        ("passed", "text: {in_order: [Paris, then, '1.10']}"),
        ("failed", "text: {in_order: [then, Paris]}"),
        ("failed", "text: {in_order: [Paris, Paris]}"),
        ("failed", "text: {in_order: [Par, aris]}"),
        ("passed", "list: {in_order: [Find, Find]}"),
        ("passed", "list: {in_order: [Pay, Find]}"),
        ("failed", "list: {in_order: [Pay, Pay]}"),
        ("failed", "list: {in_order: []}"),
        ("passed", "text: {contains: [PARIS, STRASSE], starts_with: paris, ends_with: ΟΔΟΣ, ignore_case: true}"),
        ("passed", "text: {contains_any: [PARIS], in_order: [paris, THEN], ignore_case: true}"),
        ("passed", r"text: {matches: '^p\S+ THEN', ignore_case: true}"),
        ("failed", "text: {matches: '', ignore_case: true}"),
        ("failed", "text: {contains: PARIS, ignore_case: false}"),
        ("failed", "text: {not_contains: PARIS, ignore_case: true}"),
        ("failed", "text: {not_matches: PARIS, ignore_case: true}"),
        ("passed", "text: {not_contains: ROME, ignore_case: true}"),
        ("passed", "list: {equals: [FIND, pay, find], contains: PAY, in_order: [pay, FIND], ignore_case: true}"),
        ("passed", "list | first: {one_of: [find], ignore_case: true}"),
        ("failed", "list | first: {not_equals: find, ignore_case: true}"),
        ("failed", "list: {all: {not_equals: pay}, ignore_case: true}"),
        ("passed", "list: {any: {starts_with: p, ignore_case: true}}"),
    ];
    let mut cases =
        "defaults: {vars: {text: 'Paris, then Straße 1.10 οδος', list: [Find, Pay, Find]}}\ncases:\n".to_owned();
    for (number, (status, check)) in checks.iter().enumerate() {
        cases += &format!("  {status}_{number}:\n    steps:\n      - expect:\n          {check}\n");
    }
    Project::new(&cases).run().ends_as_named().says(r#""Paris" doesn't come after "then""#);
}

#[test]
fn a_matcher_that_would_check_nothing_is_refused() {
    for (matchers, message) in [
        ("{ignore_case: true}", "`ignore_case` has no matcher here that compares text"),
        ("{ignore_case: false}", "`ignore_case` has no matcher here that compares text"),
        ("{length: 2, ignore_case: true}", "`ignore_case` has no matcher here that compares text"),
        ("{contains_any: 'a, b'}", "expected a list"),
        ("{similar: {to: a}}", "`similar` needs `min`"),
        ("{similar: {to: a, min: 80}}", "expected a number from 0 to 1"),
    ] {
        Project::new(&format!("cases: {{a: {{steps: [{{expect: {{root: {matchers}}}}}]}}}}"))
            .run()
            .exits(2)
            .says(message);
    }
}

#[test]
fn ignoring_case_shows_no_secret_in_another_case() {
    let cases = r#"
cases:
  failed:
    steps:
      - run: [printf, 'a\n%s\n', "${env.API_TOKEN}"]
        expect:
          stdout: {equals: "b\nc", not_contains: [x, "${env.API_TOKEN}"], in_order: [A, "${env.API_TOKEN}", z], ignore_case: true}
"#;
    let project = Project::new(cases).env("API_TOKEN", "Zq8MixedCase7Token");
    let shown = project.run().ends_as_named().text.clone() + &project.everything_in("results");
    assert!(!shown.to_lowercase().contains("zq8mixedcase7token"), "{shown}");
}

#[test]
fn ignore_case_still_finds_a_header_in_any_letter_case() {
    let cases = r#"
cases:
  passed: {steps: [{http: "GET ${env.URL}", expect: {headers: {includes: {X-Mode: FAST}, ignore_case: true}}}]}
  failed: {steps: [{http: "GET ${env.URL}", expect: {headers: {includes: {X-Mode: SLOW}, ignore_case: true}}}]}
"#;
    let server = Server::start(|_| reply(200, &["X-Mode: Fast"], ""));
    Project::new(cases).env("URL", &server.url).run().ends_as_named();
}
