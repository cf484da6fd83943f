//! Agents that are described by steps and expressions.

use serde_json::json;

use crate::support::*;

#[test]
fn a_program_is_an_agent_with_a_state_for_each_conversation() {
    let project = Project::new(
        r#"
agents:
  cli:
    protocol: custom
    model: small
    start:
      - write: {path: "log-${conversation}", text: ""}
        save: {turns: 0}
        undo: {run: "rm log-${conversation}"}
    steps:
      - save: {turns: turns + 1}
      - run: cat
        stdin: "${ {'text': [turns, history | length, model, message] | join(' '), 'calls': ['a', {'name': 'b', 'ms': 2}], 'problem': 'no' if message == 'fail' else null} }"
    reply: json.text
    tools: json.calls
    error: json.problem
  plain: {protocol: custom, steps: [{run: "echo ${message}"}], reply: stdout}
  broken: {protocol: custom, steps: [{run: "false"}], reply: stdout}
cases:
  passed_turns:
    vars: {turns: mine, message: mine}
    steps:
      - {chat: {agent: cli, message: one}, expect: {reply: 1 0 small one, tool_names: [a, b], "tools[1].ms": 2}}
      - {chat: {agent: cli, message: two, conversation: other}, expect: {reply: 1 0 small two}}
      - {chat: {agent: cli, message: three}, expect: {reply: 2 2 small three}}
      - expect: {turns: mine, message: mine}
  passed_text_stays_text:
    steps: [{chat: {agent: plain, message: "a; $HOME 'b'"}, expect: {reply: "a; $HOME 'b'", chunks: 1}}]
  failed_error: {steps: [{chat: {agent: cli, message: fail}}]}
  failed_exit: {steps: [{chat: {agent: broken, message: hi}}]}
  failed_unknown_tools: {steps: [{chat: {agent: plain, message: hi}, expect: {tool_names: []}}]}
"#,
    );
    project.run().exits(1).ends_as_named().says("reported an error: no").says("its calls are unknown");
    assert!(files_under(&project.path("")).iter().all(|path| !path.to_string_lossy().contains("/log-")));
}

#[test]
fn a_streaming_service_is_an_agent_with_chunks() {
    let server = Server::start(|request| {
        let all = [json!({"text": "Hel"}), json!({"text": "lo"}), json!({"done": true, "usage": {"input_tokens": 3}})];
        events(if request.body.contains("cut") { &all[..2] } else { &all })
    });
    let project = Project::new(
        r#"
agents:
  web:
    protocol: custom
    steps:
      - http: {url: "${env.URL}", json: {say: "${message}"}, stream: {until: event.json.done}}
    reply: events | jsonpath('$[*].json.text') | join
    usage: events[-1].json.usage
cases:
  passed: {steps: [{chat: hi, expect: {reply: Hello, chunks: 3, usage.input_tokens: 3, first_ms <= ms: true}}]}
  failed: {steps: [{chat: cut}]}
"#,
    );
    project.env("URL", &server.url).run().ends_as_named();
}

#[test]
fn arguments_are_read_under_their_usual_names_and_unreported_ones_are_not_checked() {
    let calls = json!([
        "refund",
        {"name": "a", "args": {"n": 1}},
        {"name": "b", "input": {"n": 2}},
        {"name": "c", "arguments": "{\"n\": 3}"},
        {"function": {"name": "d", "arguments": "{\"n\": 4}"}},
    ]);
    let checks = [
        (true, "tool_names: [refund, a, b, c, d]"),
        (
            true,
            "'[tools[1].arguments.n, tools[2].arguments.n, tools[3].arguments.n, tools[-1].arguments.n]': [1, 2, 3, 4]",
        ),
        (true, "'tools[0].name': refund, tools | length: 5, tools: {length: 5, any: {includes: {name: refund}}}"),
        (true, r#""tools | map(attribute='name') | first": refund, "tools | jsonpath('$[*].name')": {length: 5}"#),
        (false, r#""tools | jsonpath('$[?@.arguments.n > 9]')": []"#),
        (false, r#""tools | jsonpath('$[?@.arguments.n > 9].name')": []"#),
        (false, r#""tools | jsonpath('$..amount') | length": 0"#),
        (false, "'tools[0].arguments': {exists: false}"),
        (false, "'tools[0].arguments.amount is defined': false"),
        (true, r#""tools | selectattr('name', 'eq', 'wipe') | list": []"#),
        (false, r#""tools | jsonpath('$[?@.name == \"refund\"].*.amount')": []"#),
        (false, "tools | string: {not_contains: amount}"),
        (false, "tools: {not_contains: {name: refund, arguments: {amount: 9}}}"),
    ];
    let case = |(number, (_, check)): (usize, &(bool, &str))| {
        format!("  c{number}: {{steps: [{{chat: hi, expect: {{{check}}}}}]}}\n")
    };
    let cases: String = checks.iter().enumerate().map(case).collect();
    let agents = "agents: {bot: {protocol: custom, steps: [{run: cat calls.json}], reply: stdout, tools: json}}";
    let outcome = Project::new(&format!("{agents}\ncases:\n{cases}")).file("calls.json", calls.to_string()).run();
    for (number, (passes, check)) in checks.into_iter().enumerate() {
        let record = outcome.record(&format!("t::c{number}"));
        assert_eq!(record["status"] == "passed", passes, "{check}: {record}");
        assert_eq!(
            record.to_string().contains("didn't report the arguments of its call of `refund`"),
            !passes,
            "{record}"
        );
    }
}

#[test]
fn what_an_agent_saves_hides_no_mistake_in_the_case() {
    let cases = r#"
agents:
  cli: {protocol: custom, steps: [{run: echo hi, save: {matrix: stdout, example: stdout}}], reply: stdout}
cases:
  a:
    matrix: {m: [1]}
    examples: {one: {n: 1}}
    steps: [{chat: hi}, {run: "echo ${matrix.typo} ${example.typo}"}]
"#;
    Project::new(cases).assize(&["check"]).says("the matrix has no axis `typo`").says("no example has `typo`");
}
