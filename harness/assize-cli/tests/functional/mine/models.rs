//! The roles, against a scripted model.

use serde_json::{Value, json};

use super::shop::Fault;
use super::stand_in::{reply, stand_in};
use super::{Mine, pause, read_json, shop_with};

/// `script` gets the whole prompt, and gives the reply.
fn with_model(mine: Mine, script: impl Fn(&str) -> Value + Send + 'static) -> Mine {
    let model = stand_in(move |request| {
        let messages = serde_json::from_str::<Value>(&request.body).unwrap()["messages"].clone();
        let prompt: String =
            messages.as_array().unwrap().iter().filter_map(|message| message["content"].as_str()).collect();
        let message = json!({"role": "assistant", "content": script(&prompt).to_string()});
        Some(reply(200, json!({"choices": [{"message": message, "finish_reason": "stop"}]})))
    });
    let mine = mine.with("EVAL_AGENT_JUDGE", 1).with("EVAL_JUDGE__BACKEND", "openai").with("EVAL_JUDGE__MODEL", "m");
    mine.with("EVAL_JUDGE__BASE_URL", model.url)
}

fn proposal(about: &str, constraint: &str, endpoint: &str, input: Value) -> Value {
    let step =
        json!({"endpoint": endpoint, "input": input.to_string(), "expect": "refused", "select": "", "equals": ""});
    json!({"about": about, "constraint": constraint, "steps": [step]})
}

#[test]
fn a_model_adds_what_only_prose_says_and_nothing_that_it_made_up() {
    let mine = with_model(Mine::new(), |prompt| {
        let stated = |field: &str, quote: &str| json!({"endpoint": "GET /tasks", "field": field, "check": "max_length", "value": "12", "quote": quote});
        let cited = prompt
            .lines()
            .find(|line| line.contains("query.note has a length"))
            .and_then(|line| line.split(' ').find(|word| word.starts_with("max-length")))
            .unwrap_or_default();
        let long = json!({"query": {"note": "far too long for a note"}});
        match () {
            () if prompt.contains("careful reader") => json!({"constraints": [
                stated("query.note", "A note has at most 12 characters."),
                stated("query.kind", "A kind has at most 12 characters."),
                stated("query.colour", "A note has at most 12 characters."),
            ]}),
            () if prompt.contains("edge of what") => json!({"probes": [
                proposal("a long note", cited, "GET /tasks", long.clone()),
                proposal("made up", "no-such-id", "GET /tasks", long.clone()),
                proposal("legal", cited, "GET /tasks", json!({"query": {"note": false}})),
                proposal("elsewhere", cited, "GET /admin", long.clone()),
                proposal("as in Qdrant", cited, "GET /tasks", long),
            ]}),
            () if prompt.contains("orders of operations") => {
                json!({"probes": [{"about": "odd", "constraint": cited, "steps": [
                    {"endpoint": "GET /tasks", "input": "{}", "expect": "accepted", "select": "$[?(@.a)]", "equals": "1"},
                ]}]})
            }
            () if prompt.contains("maintainer's advocate") => json!({"reason": "It says so.", "vote": "verified"}),
            () if prompt.contains("believe the record") => json!({"reason": "It shows.", "vote": "strong"}),
            () if prompt.contains("don't inflate") => {
                json!({"reason": "Weighed.", "vote": if prompt.contains("query.note") { "high" } else { "none" }})
            }
            () => json!("no usable reply"),
        }
    });
    mine.write("page.html", "<h1>Tasks</h1><p>A note has at most\n<b>12</b> characters.</p>");
    mine.mine_shop(&shop_with(&[Fault::FailsAtLargestK]), "--docs page.html --max-rounds 1").exits(1);

    let [defect] = &mine.defects()[..] else { panic!("{:#?}", mine.found()) };
    assert_eq!(defect["constraint"]["source"]["quote"], "A note has at most 12 characters.");
    assert_eq!((&defect["severity"], &defect["votes"]["severity"]["by"]), (&json!("high"), &json!("severity_judge")));
    assert!(
        defect["also"].to_string().contains("a long note") || defect["title"].to_string().contains("a long note"),
        "{defect:#}"
    );
    let fallbacks = mine.result("pipeline_state.json")["fallbacks"].to_string();
    for reason in [
        "its quote isn't in the page",
        "a field that the endpoint doesn't have",
        "semantic_prober proposed no probes",
        "isn't a selector",
    ] {
        assert!(fallbacks.contains(reason), "{fallbacks}");
    }
    let review = mine.result("debate_logs/stage1-round-1.json");
    let reason = |about: &str| {
        review["dropped"].as_array().unwrap().iter().find(|it| it["about"] == about).unwrap()["reason"].to_string()
    };
    for (about, why) in [
        ("made up", "cites no constraint"),
        ("legal", "valid once serialised"),
        ("elsewhere", "contract lacks"),
        ("as in Qdrant", "another target"),
    ] {
        assert!(reason(about).contains(why), "{about}: {}", reason(about));
    }
}

#[test]
fn a_model_sorts_the_history() {
    let mine = with_model(
        Mine::new(),
        |_| json!({"items": [{"number": 0, "class": "bug", "shapes": ["race"]}, {"number": 7, "class": "bug", "shapes": []}]}),
    );
    mine.write("export.json", json!({"issues": [{"number": 1, "title": "Two writers, one survivor"}]}).to_string());
    mine.run("intel shop --from export.json").exits(0);
    assert_eq!(read_json(&mine.path("results/intelligence/shop/threat_model.json"))["shapes"][0]["name"], "race");
}

#[test]
fn a_contract_whose_pages_an_interruption_left_unread_is_not_cached() {
    let (mut pause, stopper) = pause();
    let pages = stand_in(move |_| {
        pause.once();
        Some(reply(200, json!("A page.")))
    });
    let mine = with_model(Mine::new(), |_| json!({"constraints": []}));
    let line = format!("contract shop 1 --openapi shop.yaml --docs {}", pages.url);
    assert_eq!(stopper.stop(&mine, &line, "INT"), Some(130));
    assert!(!mine.exists("results/mine/shop/1/structured_contract.json"));
}

#[test]
fn a_value_from_a_page_names_no_variable() {
    let mine = with_model(Mine::new(), |_| {
        let (value, quote) = (r#"["⟦of99_0⟧"]"#, "A note is one of these.");
        json!({"constraints": [{"endpoint": "GET /tasks", "field": "query.note", "check": "enum", "value": value, "quote": quote}]})
    });
    mine.write("page.md", "A note is one of these.");
    mine.run("contract shop 1 --openapi shop.yaml --docs page.md").exits(0);
    assert!(mine.read("results/mine/shop/1/structured_contract.json").contains("[of99_0]"));
}
