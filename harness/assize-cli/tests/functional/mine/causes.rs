//! A report is a cause: different ones stay apart, and a habit is one report.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::stand_in::{path_and_query, reply, stand_in};
use super::{Mine, checking, taking};
use crate::support::{self, Server};

const THREE_FLAGS: &str = "a: {enum: [0, 1]}, b: {enum: [0, 1]}, c: {enum: [0, 1]}";

fn failing_at_one(message: &'static str) -> Server {
    checking(move |body| {
        let wrong = body.as_object().unwrap().iter().find(|(_, value)| **value != 0 && **value != 1);
        match wrong {
            Some((name, _)) => (400, json!({"error": format!("field {name} must be 0 or 1")})),
            None if body["a"] == 1 || body["c"] == 1 => (500, json!({"error": message})),
            None => (200, json!({})),
        }
    })
}

fn fields(mine: &Mine) -> Vec<Value> {
    mine.defects().iter().map(|defect| defect["field"].clone()).collect()
}

#[test]
fn failures_with_a_stock_message_stay_apart_and_those_that_name_one_cause_merge() {
    let (mine, paths) = (Mine::new(), format!("/x: {{post: {}}}", taking(THREE_FLAGS)));
    let said = mine.mine_paths(&failing_at_one("Something went wrong, please try again later"), &paths);
    said.exits(1).says("Confirmed: type 3, POST /x: body.a = 1 gets a 500");
    assert_eq!(fields(&mine), ["body.a", "body.c"]);

    mine.mine_paths(&failing_at_one("division by zero in the planner"), &paths).exits(1);
    assert_eq!(mine.found(), ["3 POST /x"]);
    assert_eq!(mine.defects()[0]["identities"], json!(["3 failed POST /x body.a", "3 failed POST /x body.c"]));
}

#[test]
fn failures_merge_if_their_messages_end_in_one_telling_cause() {
    let paths = format!("/x: {{post: {}}}", taking(THREE_FLAGS));
    for (ending, reports) in [("truncated tar archive: header block too short", 1), ("no such file or directory", 2)] {
        let server = checking(move |body| match body.as_object().unwrap().iter().find(|(_, value)| **value != 0) {
            Some((name, value)) if *value != 1 => (400, json!({"error": format!("field {name} must be 0 or 1")})),
            _ if body["a"] == 1 => (500, json!({"error": format!("can't restore the backup: {ending}")})),
            _ if body["c"] == 1 => (500, json!({"error": format!("can't unpack the upload: {ending}")})),
            _ => (200, json!({})),
        });
        let mine = Mine::new();
        mine.mine_paths(&server, &paths).exits(1);
        assert_eq!(mine.found(), vec!["3 POST /x"; reports], "{ending}");
    }
}

#[test]
fn one_value_that_fails_in_fields_of_one_name_is_one_report_only_if_they_share_a_named_type() {
    let server = checking(|body| match body.get("zone") {
        Some(zone) if *zone == 1 => (500, json!({"error": "Internal Server Error"})),
        Some(zone) if *zone != 0 => (400, json!({"error": "zone must be 0 or 1"})),
        _ => (200, json!({})),
    });
    for (zone, reports) in
        [("{anyOf: [{$ref: '#/components/schemas/Zone'}, {type: 'null'}]}", 1), ("{enum: [0, 1]}", 2)]
    {
        let (mine, post) = (Mine::new(), taking(&format!("zone: {zone}")));
        let paths = format!("/x: {{post: {post}}}, /y: {{post: {post}}}");
        let components = "{schemas: {Zone: {type: integer, enum: [0, 1]}}}";
        mine.write("shop.yaml", format!("{{openapi: 3.1.0, components: {components}, paths: {{{paths}}}}}"));
        mine.mine_shop(&server, "--max-rounds 1").exits(1);
        assert_eq!(mine.defects().len(), reports, "{:?}", mine.found());
    }
}

#[test]
fn creates_that_fail_at_once_join_the_report_of_an_id_that_is_given_twice() {
    for step in [0, 1] {
        let (stored, active) = (Mutex::new((100, BTreeSet::new())), AtomicUsize::new(0));
        let server = Server::start(move |request| {
            if request.method == "POST" {
                let is_alone = active.fetch_add(1, Ordering::SeqCst) == 0;
                std::thread::sleep(Duration::from_millis(100));
                active.fetch_sub(1, Ordering::SeqCst);
                if !is_alone {
                    return support::reply(500, &[], "{}");
                }
            }
            let (id, things) = &mut *stored.lock().unwrap();
            let asked = request.path.rsplit('/').next().unwrap().parse().unwrap_or(0);
            let answer = match request.method.as_str() {
                "POST" => {
                    *id += step;
                    things.insert(*id);
                    Some(json!({"id": id}))
                }
                "DELETE" => things.remove(&asked).then(|| json!({})),
                _ if request.path == "/things" => Some(things.iter().map(|id| json!({"id": id})).collect()),
                _ => things.contains(&asked).then(|| json!({"id": asked})),
            };
            support::reply(if answer.is_some() { 200 } else { 404 }, &[], answer.unwrap_or_default().to_string())
        });
        let mine = Mine::new();
        mine.mine_paths(&server, "/things: {post: {}, get: {}}, '/things/{id}': {get: {}, delete: {}}").exits(1);
        let identities = mine.defects()[0]["identities"].to_string();
        assert_eq!(mine.defects().len(), 1, "{:?}", mine.found());
        assert!(identities.contains("3 failed POST /things state.concurrent"), "{identities}");
        assert_eq!(identities.contains("4 inconsistent"), step == 0, "{identities}");
    }
}

#[test]
fn a_field_that_is_lost_under_two_parents_is_one_report() {
    let (mut hooks, mut id) = (BTreeSet::new(), 100);
    let server = stand_in(move |request| {
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        id += 1;
        Some(match request.method.as_str() {
            "POST" if !body.is_object() || body.get("filter").is_some_and(|it| !it.is_string()) => {
                reply(400, json!({"error": "the body's filter must be a string"}))
            }
            "POST" if hooks.insert(format!("{}/{id}", request.path)) => reply(201, json!({"id": id})),
            "DELETE" if hooks.remove(&request.path) => reply(200, json!({})),
            _ if hooks.contains(&request.path) => reply(200, json!({"filter": ""})),
            _ => reply(404, json!({})),
        })
    });
    let create = taking("filter: {type: string}");
    let hooks = |of| format!("/{of}/hooks: {{post: {create}}}, '/{of}/hooks/{{id}}': {{get: {{}}, delete: {{}}}}");
    let mine = Mine::new();
    mine.mine_paths(&server, &["site", "team"].map(hooks).join(", ")).exits(1);
    let identities = Vec::from_iter(mine.defects().iter().map(|defect| defect["identities"].clone()));
    assert_eq!(
        identities,
        [json!(["4 inconsistent POST /site/hooks stored", "4 inconsistent POST /team/hooks stored"])]
    );
}

#[test]
fn a_lenient_query_parser_is_one_report_below_a_failure() {
    let server = stand_in(|request| {
        let fails = path_and_query(request).1.get("mode").is_some_and(|mode| mode == "b");
        Some(reply(if fails { 500 } else { 200 }, json!({})))
    });
    let get = |name: &str, schema: &str| {
        format!("/{name}: {{get: {{parameters: [{{name: {name}, in: query, schema: {schema}}}]}}}}")
    };
    let paths = [
        get("depth", "{type: integer}"),
        get("draft", "{type: boolean}"),
        get("year", "{type: integer}"),
        get("mode", "{enum: [a, b]}"),
    ];
    let mine = Mine::new();
    mine.mine_paths(&server, &paths.join(", ")).exits(1).says("in 4 places");
    let defects = mine.defects();
    assert_eq!((defects.len(), &defects[0]["type"]), (2, &json!(3)));
    assert_eq!((&defects[1]["habit"], &defects[1]["severity"]), (&json!("lenient_query"), &json!("low")));
}

#[test]
fn a_parser_that_gives_only_positions_is_one_report() {
    let server = checking(|body| {
        let is_fine = body.as_object().unwrap().values().all(Value::is_i64);
        if is_fine { (200, json!({})) } else { (400, json!({"error": "unexpected token at line 1 column 9"})) }
    });
    let post = |name: &str| format!("/{name}: {{post: {}}}", taking(&format!("{name}: {{type: integer}}")));
    let mine = Mine::new();
    mine.mine_paths(&server, &["width", "height", "weight"].map(post).join(", ")).exits(1);
    assert_eq!(mine.defects().iter().map(|it| &it["habit"]).collect::<Vec<_>>(), ["parser_errors"]);
    assert_eq!(mine.defects()[0]["severity"], "low");
}

#[test]
fn a_parser_that_finds_no_variant_is_clear_only_if_it_says_where() {
    let parser = |says_where: bool| {
        checking(move |body| match body.as_object().unwrap().iter().find(|(_, value)| !value.is_i64()) {
            Some((name, _)) => {
                let place = if says_where { name } else { "bad body" };
                (400, json!({"error": format!("{place}: data did not match any variant of untagged enum Width")}))
            }
            None => (200, json!({})),
        })
    };
    let (mine, paths) = (Mine::new(), format!("/x: {{post: {}}}", taking("width: {type: integer}")));
    mine.mine_paths(&parser(true), &paths).exits(0);
    mine.mine_paths(&parser(false), &paths).exits(1);
    assert_eq!(mine.found(), ["2 POST /x"]);
}

#[test]
fn an_object_that_always_fails_is_one_report_for_all_its_fields() {
    let server = checking(|body| match body.get("range") {
        Some(Value::Object(_)) => (500, json!({"error": "Internal Server Error"})),
        None | Some(Value::String(_)) => (200, json!({})),
        Some(_) => (400, json!({"error": "range must be a string or an object"})),
    });
    let fields = "low: {type: integer}, high: {type: integer}, step: {type: integer}";
    let range = format!(
        "range: {{oneOf: [{{type: string}}, {{type: object, required: [low, high], properties: {{{fields}}}}}]}}"
    );
    let mine = Mine::new();
    mine.mine_paths(&server, &format!("/x: {{post: {}}}", taking(&range))).exits(1);
    assert_eq!(mine.found(), ["3 POST /x"]);
}

#[test]
fn an_endpoint_that_enforces_no_range_in_its_query_is_one_report() {
    let server = stand_in(|request| {
        let query = path_and_query(request).1;
        Some(match query.iter().find(|(_, value)| value.parse::<i128>().is_err()) {
            Some((name, _)) => reply(400, json!({"error": format!("{name} must be an integer")})),
            None => reply(200, json!({})),
        })
    });
    let parameter = |name| format!("{{name: {name}, in: query, schema: {{type: integer, minimum: 1}}}}");
    let mine = Mine::new();
    mine.mine_paths(
        &server,
        &format!("/x: {{get: {{parameters: [{}]}}}}", ["width", "depth"].map(parameter).join(", ")),
    )
    .exits(1);
    assert_eq!(mine.found(), ["1 GET /x"]);
    assert_eq!(
        mine.defects()[0]["identities"],
        json!(["1 accepted GET /x query.depth minimum", "1 accepted GET /x query.width minimum"])
    );
}

#[test]
fn lists_that_take_an_item_twice_are_one_report() {
    let is_list = |value: &Value| value.as_array().is_some_and(|items| items.iter().all(Value::is_string));
    let server = checking(move |body| match body.as_object().unwrap().iter().find(|(_, value)| !is_list(value)) {
        Some((name, _)) => (400, json!({"error": format!("{name} must be a list of strings")})),
        None => (200, json!({})),
    });
    let (mine, set) = (Mine::new(), "{type: array, uniqueItems: true, items: {type: string}}");
    let paths = format!("/x: {{post: {}}}", taking(&format!("colours: {set}, shapes: {set}")));
    mine.mine_paths(&server, &paths).exits(1).says("in 2 places");
    assert_eq!(mine.defects().iter().map(|it| &it["habit"]).collect::<Vec<_>>(), ["repeated_items"]);
}
