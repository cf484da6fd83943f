//! The `transcript` step.

use crate::support::{Project, is_alive};

/// In these tests `~~~` stands for a fence of backticks.
fn fenced(text: &str) -> String {
    text.replace("~~~", "```")
}

fn with(name: &str, text: &str) -> Project {
    Project::new(&format!("cases: {{a: {{steps: [{{transcript: '{name}'}}]}}}}")).file(name, fenced(text))
}

#[test]
fn it_reads_all_of_trycmd_s_syntax() {
    let text = r#"Prose, and $ false
~~~console
$ A=1 B='two words' sh -c 'echo $A; echo $B >&2; echo ${C:-end}' # a comment
1
two words
end

$ printf '%s,' a \
> "b c" |
a,b c,|,
$ sh -c 'exit 3'
? 3
$ false
? failed
$ sh -c 'kill -9 $$'
? interrupted
$ no-such-program
? skipped
$ sh -c 'pwd; pwd; printf "a\\\\b\r\n"; seq 9'
[CWD]
[ROOT][EXE]
a/b
[..]
...
9

~~~
~~~console,ignore
$ false
~~~
~~~sh
$ false
~~~
~~~
no command
~~~
`~~~
$ echo '~~~' fence
[..] fence

`~~~
"#;
    with("t.trycmd", text).run().exits(0);
    let outcome = with("t.md", &format!("\u{feff}{}", text.replace('\n', "\r\n"))).run();
    assert_eq!(outcome.exits(0).record("t::a")["steps"][7]["action"], "transcript t.md (7 commands, 1 skipped)");
}

#[test]
fn every_mismatch_points_into_the_file() {
    let text = "~~~console\n$ seq 3\n[..]\ntwo\n3\n\n$ true\n? failed\n$ sh -c 'kill -9 $$'\n? failed\n~~~\n";
    let outcome = with("README.md", text).run();
    outcome.exits(1).says("--> README.md:2:1").says("-two").says("+2").never_says("+1\n");
    outcome.says("--> README.md:7:1").says("actual: exit status 0").says("actual: death by signal 9");
}

#[test]
fn only_markdown_may_leave_out_the_final_newline() {
    let text = "~~~console\n$ echo hi\nhi\n~~~\n";
    with("t.md", text).run().exits(0);
    with("t.trycmd", text).run().exits(1).says("a final newline is written as an empty line");
    with("t.md", "~~~console\n$ printf hi\nhi\n\n~~~\n").run().exits(1).says("`output` is not as expected");
}

#[test]
fn what_cannot_be_checked_is_no_pass() {
    for (text, cause) in [
        ("# Only prose", "t.md has no command to run"),
        ("~~~console\n$ true\n? skipped\n~~~", "left out 1 command"),
        ("\n\u{feff}```console\n$ true\n```", "the block at t.md:2 isn't run"),
        ("```\n$\u{a0}true\n```", "isn't run: its `$` is followed by a no-break space"),
        ("  ~~~console\n  $ true\n  ~~~", "the block at t.md:1 isn't run"),
        ("~~~console\nhello\n~~~", "expected `$ ` and a command"),
        ("~~~console\n$ true\n? maybe\n~~~", "t.md:3"),
        ("~~~console\n$ echo 'a\n~~~", "a quote isn't closed"),
        ("~~~console\n$ A=1\n~~~", "names no program"),
        ("~~~console\n$ no-such-program\n? failed\n~~~", "there is no program `no-such-program`"),
        ("~~~console\n$ printf '\\377'\n[..]\n~~~", "isn't UTF-8"),
    ] {
        with("t.md", text).run().exits(1).says(cause);
    }
    Project::new("cases: {a: {steps: [{transcript: 'x/*.md'}]}}").run().exits(1).says("there is no file x/*.md");
}

#[test]
fn a_timeout_kills_the_command_and_rewrites_nothing() {
    let text = fenced("~~~console\n$ sh -c 'echo $$ > pid; echo partial; sleep 60'\n~~~\n");
    let project = Project::new("cases: {a: {steps: [{transcript: t.md, timeout: 2s}]}}").file("t.md", &text);
    project.assize(&["run", "--update-snapshots"]).exits(1).says("timed out").says("t.md:2");
    assert!(!is_alive(&project.read("pid")) && project.read("t.md") == text);
}

#[test]
fn an_update_changes_only_what_differs_and_writes_no_secret() {
    let before = "# Title\n~~~console\n$ seq 5\n[..]\nold\n...\n$ sh -c 'echo $ a; exit 3'\n$ true\n? 1\ngone\n\n\
                  $ printenv LATE API_TOKEN\n~~~\nEnd";
    let after = "# Title\n~~~console\n$ seq 5\n[..]\n2\n...\n$ sh -c 'echo $ a; exit 3'\n? 3\n[..] a\n\n$ true\n\
                 $ printenv LATE API_TOKEN\nlate\n[masked]\n\n~~~\nEnd";
    for newline in ["\n", "\r\n"] {
        let project =
            with("t.md", &before.replace('\n', newline)).env("API_TOKEN", "sk-0123456789").env("LATE", "late");
        project.assize(&["run", "--update-snapshots"]).exits(0);
        assert_eq!(project.read("t.md"), fenced(after).replace('\n', newline));
        project.run().exits(0);
    }

    let project = Project::new("cases: {a: {steps: [{transcript: t.md}, {run: cat value, save: {token: stdout}}]}}");
    let project = project.file("t.md", fenced("~~~console\n$ cat value\n~~~\n")).file("value", "sk-0123456789\n");
    project.assize(&["run", "--update-snapshots"]).exits(0);
    assert_eq!(project.read("t.md"), fenced("~~~console\n$ cat value\n[masked]\n\n~~~\n"));
}

#[test]
fn the_in_and_out_folders_give_and_check_files() {
    let project = with(
        "cmd/t.trycmd",
        "~~~console\n$ cat seed\nseed\n\n$ sh -c 'ls -A empty; date +%N > made; pwd >> made'\n~~~\n",
    )
    .file("cmd/t.in/seed", "seed\n")
    .file("cmd/t.in/empty/.keep", "")
    .file("cmd/t.out/made", "[..]\n[CWD]\n");
    project.run().exits(0);
    assert!(!project.exists("cmd/t.in/made"));

    project.write("cmd/t.out/made", "[..]\nelsewhere\n");
    project.write("cmd/t.out/missing", "");
    project.run().exits(1).says("`cmd/t.out/made` is not as expected").says("+[CWD]").says("actual: nothing");
    project.assize(&["run", "--update-snapshots"]).exits(0);
    assert!(project.read("cmd/t.out/made") == "[..]\n[CWD]\n" && !project.exists("cmd/t.out/missing"));
}

#[test]
fn a_glob_runs_every_file_with_the_chosen_programs_and_placeholders() {
    let project = Project::new(
        "cases: {a: {cwd: '${tmp}', steps: [{transcript: 'cmd/**/*.md', only: echo, placeholders: {VERSION: 1.2.0}}]}}",
    )
    .file("cmd/a.md", fenced("~~~console\n$ cargo-install it\n$ echo 1.2.0\n[VERSION]\n\n~~~\n"))
    .file("cmd/prose.md", "Nothing");
    project.run().exits(0).says("cmd/prose.md has no command");
    project.write("cmd/deep/b.md", fenced("~~~console\n$ echo 1.3.0\n[VERSION]\n\n~~~\n"));
    project.run().exits(1).says("--> cmd/deep/b.md:2");
}

#[test]
fn a_command_that_is_not_run_as_it_looks_gets_a_warning() {
    with("a.md", "```console\n$ true && false\n```\n")
        .run()
        .exits(0)
        .says("no shell runs at a.md:")
        .says("`&&` is only an argument");
    let cases = "cases: {a: {steps: [{transcript: a.md, only: ['true', notes]}]}}";
    Project::new(cases).file("a.md", "```console\n$ true\n$ nots\n```\n").run().exits(0).says("`only` names `notes`");
}
