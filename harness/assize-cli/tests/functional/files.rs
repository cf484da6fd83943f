//! `file`, `tree`, `copy` and `write`'s `mode`.

use crate::support::Project;

#[test]
fn files_are_copied_written_and_checked() {
    let cases = r##"
cases:
  passed:
    cwd: ${tmp}
    steps:
      - copy: {from: "${root}/site", to: out/site}
      - copy: {from: "${root}/site/logo.bin", to: out}
      - write: {path: bin/hook, text: "#!/bin/sh\necho hi\n", mode: 755}
      - write: {path: same.bin, text: "${file('out/logo.bin').text}", mode: 0600}
      - copy: {from: bin, to: copied}
      - run: copied/hook
        expect:
          stdout: hi
          tree('out'): [logo.bin, site/a.json, site/js/app.js, site/logo.bin]
          file('out/site/a.json').json.n[1]: 2
          file('out/site/js/app.js').text: "é\n"
          file('out/site/js/app.js').size: 3
          file('out/site/js/app.js').sha256: "${'é\n' | sha256}"
          file('same.bin').sha256: ${file('out/logo.bin').sha256}
          file('same.bin'): {includes: {mode: 600, size: 3}}
          file('bin/hook').mode: 755
          file('stale'): {exists: false}
          file('stale').text | default('none'): none
          file('bin'): {exists: true}
          tree('stale'): {exists: false}
      - each: tree('bin')
        as: file
        steps: [{expect: {"file('bin/' ~ file).size": 18}}]
"##;
    let project = Project::new(cases).file("site/a.json", "{\"n\": [1, 2]}").file("site/js/app.js", "é\n");
    project.file("site/logo.bin", [0xff, 0, 0x80]).run().ends_as_named();
}

#[test]
fn what_cannot_be_read_is_no_pass() {
    let checks = [
        ("file('gone').text: {not_contains: x}", "there is no file"),
        ("file('gone').json.error: {exists: false}", "there is no such file"),
        ("tree('gone'): {not_contains: x}", "there is no folder"),
        ("file('${root}/site/a'): {exists: false}", "mean nothing in this path"),
        ("tree('site/a'): []", "Not a directory"),
        ("file('site/a').json.error: {exists: false}", "it isn't JSON"),
        ("file('site/a').txt: {exists: false}", "did you mean `text`?"),
        ("file('site').text: ''", "no regular file"),
        ("file('site/binary').text: {not_contains: é}", "UTF-8"),
        ("file('site'): {exists: false}", "expected"),
    ];
    let cases: String = checks
        .iter()
        .enumerate()
        .map(|(n, (check, _))| format!("  failed_{n}:\n    steps:\n      - expect:\n          {check}\n"))
        .collect();
    let outcome = Project::new(&format!("cases:\n{cases}")).file("site/a", "text").file("site/binary", [0xe9]).run();
    for (n, (check, cause)) in checks.iter().enumerate() {
        let record = outcome.ends_as_named().record(&format!("t::failed_{n}")).to_string();
        assert!(record.contains(cause), "{check}: {record}");
    }
}

#[test]
fn a_copy_never_harms_its_original() {
    let cases = r#"
cases:
  error_onto_itself: {steps: [{copy: {from: site/a, to: site}}]}
  error_into_itself: {steps: [{copy: {from: site, to: site/deep/copy}}]}
  error_missing: {steps: [{copy: {from: gone, to: "${tmp}/a"}}]}
  passed_over_a_link:
    cwd: ${tmp}
    steps:
      - run: ln -s ${root}/site/a b
      - write: {path: new, text: new}
      - copy: {from: new, to: b}
        expect: {file('b').text: new}
"#;
    let project = Project::new(cases).file("site/a", "original");
    project.run().ends_as_named().says("the copy would be the original, or inside it").says("No such file");
    assert!(project.read("site/a") == "original" && !project.exists("site/deep"));
    Project::new("cases: {a: {steps: [{write: {path: a, text: a, mode: rwx}}]}}")
        .run()
        .exits(2)
        .says("`rwx` is no mode");
}

#[test]
fn a_repeated_key_in_a_file_fails_only_the_checks_that_read_it() {
    let cases = r#"
cases:
  failed_not_equals: {steps: [{expect: {"file('a.json').json": {not_equals: {id: 1, role: guest}}}}]}
  failed_type: {steps: [{expect: {"file('a.json').json": {type: array}}}]}
  failed_attr: {steps: [{expect: {"file('a.json') | attr('json')": {not_equals: 1}}}]}
  failed_file_type: {steps: [{expect: {"file('a.json')": {type: array}}}]}
  failed_computed_key: {vars: {k: role}, steps: [{expect: {"file('a.json').json[k]": {not_equals: guest}}}]}
  passed: {steps: [{expect: {"file('a.json').json.id": 1, "file('a.json')": {exists: true}}}]}
"#;
    let project = Project::new(cases).file("a.json", r#"{"id": 1, "role": "admin", "role": "guest"}"#);
    project.run().ends_as_named().says("repeats the key `role`");
}
