//! `examples` and `pass_rate`.

use crate::support::Project;

fn reading(name: &str, data: impl AsRef<[u8]>) -> Project {
    let cases =
        format!("cases: {{a: {{examples: {name}, steps: [{{run: 'echo ${{example.word}}/${{example.size}}'}}]}}}}");
    Project::new(&cases).file(name, data)
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}id\tword\tsize\r\none\tZoë\t007\r\ntwo\ta, b\t3\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let forms: [(&str, &[u8]); _] = [
        ("t.csv", ",id,word,size\n0,one,Zoë,007\n1,two,\"a, b\",3\n".as_bytes()),
        ("t.csv", "\"\",,id,word,size\nx,0,one,Zoë,007\nx,1,two,\"a, b\",3\n".as_bytes()),
        ("t.json", r#"[{"id": "one", "word": "Zoë", "size": "007"} , {"id": "two", "word": "a, b", "size": 3}]"#.as_bytes()),
("t.csv", "Id, WORD, Size\none, Zoë, 007\ntwo, \"a, b\", 3".as_bytes()),
        ("t.csv", "id,word,size\none,Zoë,007\ntwo,\"a, b\",3".as_bytes()),
        ("t.csv", "\u{feff}ID;word;size\r\none;Zoë;007\r\n;;\r\n\r\ntwo;a, b;3\r\n".as_bytes()),
        ("t.CSV", b"id,word,size\rone,Zo\xeb,007\rtwo,\"a, b\",3\r"),
        ("t.csv", "Test data, May\n\n Id ,word , size,\none,Zoë,007,\ntwo,\"a, b\",3,\n".as_bytes()),
        ("t.csv", "Test data;;\n;;\nid;word;size\none;Zoë;007\ntwo;a, b;3\n".as_bytes()),
        ("t.csv", "sep=|\nid|word|size\none|Zoë|007\ntwo|a, b|3\n".as_bytes()),
        ("t.csv", "size,word,id\n007,Zoë, one \n3,\"a, b\",two\n".as_bytes()),
        ("t.tsv", "id\tword\tsize\none\tZoë\t007\ntwo\ta, b\t3\n".as_bytes()),
        ("t.txt", &utf16),
        ("t.jsonl", "\u{feff}{\"ID\": \"one\", \"word\": \"Zoë\", \"size\": \"007\"}\r\n\r\n{\"ID\": \"two\", \"word\": \"a, b\", \"size\": 3}".as_bytes()),
        ("t.ndjson", "{\"id\": \"one\",\n \"word\": \"Zoë\", \"size\": \"007\"}\n{\"id\": \"two\", \"word\": \"a, b\", \"size\": 3}\n".as_bytes()),
    ];
    for (name, data) in forms {
        let outcome = reading(name, data).run();
        let said = |case| outcome.exits(0).record(case)["steps"][0]["outputs"]["stdout"].clone();
        assert_eq!([said("t::a::one"), said("t::a::two")], ["Zoë/007", "a, b/3"], "{}", String::from_utf8_lossy(data));
        assert_eq!(outcome.records.len(), 2);
    }
    assert_eq!(reading("t.csv", "My table\nword,size\na,1\nb,2\n").run().names(), ["t::a::row_1", "t::a::row_2"]);
}

#[test]
fn a_doubtful_table_is_refused_with_its_line() {
    for (data, message) in [
        ("id,word,size\n", "there are no examples"),
        ("id,word,size\na,b,1\nc,d\n", "t.csv:3"),
        ("id,word,size\na,b,1,2\nc,d,1\n", "this row has 4 cells, but the header has 3"),
        ("id,word,size\na-1,b,1\na-1,c,2\n", "two examples are named `a-1`"),
        ("id,word,size\n,b,1\n", "this row has no id"),
        ("id,word,size\na,b,\"1\nc,d,2\n", "never closes"),
        ("id,word,Word\na,b,c\n", "two columns are named"),
        ("id,words,size\na,b,1\n", "did you mean `words`?"),
        ("word,\n1,2\n3,4\n", "no name in the header"),
        ("word;size,x\na;b,c\n", "could separate the columns"),
    ] {
        reading("t.csv", data).run().exits(2).says(message);
    }
    reading("t.jsonl", "{\"word\": 1}\n{oops}\n").run().exits(2).says("t.jsonl:2");
    reading("t.json", "[\n{\"word\": 1},\n7\n]")
        .run()
        .exits(2)
        .says("t.json:3")
        .says("expected an array of JSON objects");
    reading("t.json", "[\n{\"word\": 1}\n{}]").run().exits(2).says("t.json:3").says("invalid JSON");
    reading("t.json", r#"{"word": {"0": "a"}}"#).run().exits(2).says("orient=");
    reading("t.json", "[]").run().exits(2).says("there are no examples");
}

/// The `word` of each row, in order.
fn words(data: impl AsRef<[u8]>) -> Vec<String> {
    let project = Project::new("cases: {a: {examples: t.csv, steps: [{run: [echo, '<${example.word}>']}]}}");
    let outcome = project.file("t.csv", data).assize(&["run", "-j1"]);
    let said = outcome.exits(0).records.iter().map(|record| record["steps"][0]["outputs"]["stdout"].as_str().unwrap());
    said.map(|word| word.trim_matches(['<', '>']).to_owned()).collect()
}

#[test]
fn a_table_of_one_column_keeps_every_row_whole() {
    assert_eq!(words("word\nHello, world\nGoodbye, moon\n"), ["Hello, world", "Goodbye, moon"]);
    assert_eq!(words("My words\n\nWord\na;b,c\n\"d, e\"\n\"\"\nword\n"), ["a;b,c", "d, e", "", "word"]);
    assert_eq!(words(",word\nfirst,hi\nsecond,yo\n"), ["hi", "yo"]);
    assert_eq!(words("Word\nword,size\nhi,1\n"), ["hi"]);
}

#[test]
fn a_western_table_keeps_its_values_and_another_encoding_is_refused() {
    let western: [(&[u8], _); _] = [
        (b"na\xefve", "naïve"),
        (b"\xa35", "£5"),
        (b"H\xe9l\xe8ne", "Hélène"),
        (b"\xb5m", "µm"),
        (b"\x80\x80\x80", "€€€"),
        (b"\x84Gr\xfc\xdfe\x93", "„Grüße“"),
    ];
    for (bytes, word) in western {
        assert_eq!(words([b"word\n", bytes].concat()), [word]);
    }
    // GBK, Shift JIS and Windows-1251.
    for bytes in [&b"\xc4\xe3\xba\xc3"[..], b"\x82\xb1\x82\xf1\x82\xc9\x82\xbf\x82\xcd", b"\xcf\xf0\xe8\xe2\xe5\xf2"] {
        let table = [b"size,word\n1,", bytes, b"\n"].concat();
        reading("t.csv", table).run().exits(2).says("neither UTF-8 nor Windows-1252").says("save the file as UTF-8");
    }
    reading("t.csv", "word,size\na,1").file(".env", b"# \xc4\xe3\xba\xc3\nA=1\n").run().exits(0);
}

#[test]
fn ids_that_differ_only_in_punctuation_get_names_that_ignore_their_order() {
    let names = |ids: [&str; 4]| {
        let rows = ids.map(|id| format!("{id},{id},1\n")).concat();
        let outcome = reading("t.csv", format!("id,word,size\n{rows}")).run();
        let said = |name: &str| format!("{name} {}", outcome.record(name)["steps"][0]["outputs"]["stdout"]);
        outcome.exits(0).names().into_iter().map(said).collect::<Vec<_>>()
    };
    let forwards = names(["C++", "C--", "C__", "log-in"]);
    assert_eq!(forwards, names(["log-in", "C__", "C--", "C++"]));
    assert_eq!([&forwards[0], &forwards[3]], [r#"t::a::C__ "C__/1""#, r#"t::a::log_in "log-in/1""#]);
}

#[test]
fn a_no_break_space_is_named_with_its_line() {
    for (body, line) in [
        ("    about:~Says hello\n    steps: [{run: 'true'}]", 3),
        ("    steps:\n      -~run: 'true'", 4),
        ("    steps:\n~~~~~~- run: 'true'", 4),
        ("    steps:\n      - run:~'true'", 4),
        ("    steps: [{run:~'true'}]", 3),
        ("    steps~: [{run: 'true'}]", 3),
        ("    steps:\n      - run: echo 1\n        expect:\n          stdout: 1~", 6),
        ("    steps:\n      - run: echo~1", 4),
    ] {
        let outcome = Project::new(&format!("cases:\n  a:\n{}\n", body.replace('~', "\u{a0}"))).run();
        outcome.says("no-break space").says(&format!("t.yaml:{line}"));
    }
    // A schema allows keys of your own, so this line would be one, and check nothing.
    let project = Project::new("cases: {a: {steps: [{run: echo 9, expect: {json: {schema: small.yaml}}}]}}");
    let project = project.file("small.yaml", "type: integer\n\u{a0}maximum: 5\n");
    project.run().exits(2).says("this key starts with a no-break space").says("small.yaml:2");
    Project::new("cases: {a: {about: 5\u{a0}km, steps: [{run: 'true'}]}}").run().exits(0).never_says("no-break");
}

#[test]
fn a_pass_rate_excuses_failed_rows_but_no_error() {
    let project = Project::new(
        "cases: {a: {pass_rate: 0.75, examples: {a: 'true', b: 'true', c: 'true', d: '${env.LAST}'}, steps: [{run: '${example}'}]}}",
    );
    let outcome = project.assize_with(&["run"], &[("LAST", "false")]);
    assert_eq!(outcome.exits(0).says("failed, but 3 of 4 examples passed").record("t::a::d")["status"], "failed");
    assert!(project.read("results/latest/junit.xml").contains(r#"failures="0""#));
    project.assize_with(&["run", "--skip", "t::a::a"], &[("LAST", "false")]).exits(1).says("2 of 3 examples passed");
    project.assize_with(&["run"], &[("LAST", "no-such-program")]).exits(1);

    for row in ["d", "a", "b", "c"] {
        project.assize_with(
            &["run", "--exact", &format!("t::a::{row}")],
            &[("LAST", "false"), ("NEXTEST", "1"), ("NEXTEST_RUN_ID", "x")],
        );
        project.assize(&["report"]).exits(i32::from(row != "c"));
    }
}
