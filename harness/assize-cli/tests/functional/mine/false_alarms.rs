//! Servers that are unusual and correct get no report.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::shop::Shop;
use super::stand_in::{path_and_query, reply, stand_in};
use super::{Mine, checking, requiring, taking};
use crate::support::Server;

#[test]
fn a_refusal_that_names_the_field_the_value_or_the_allowed_values_is_clear() {
    let paths = format!("/print: {{post: {}}}", taking("copies: {type: integer, minimum: 0, maximum: 99}"));
    let refusing = |message: &'static str| {
        checking(move |body| match body.get("copies").filter(|it| it.as_u64().is_none_or(|copies| copies > 99)) {
            Some(_) => (400, json!({"error": message})),
            None => (200, json!({})),
        })
    };
    let mine = Mine::new();
    mine.mine_paths(&refusing("copies must be an integer from 0 to 99"), &paths).exits(0);
    assert_eq!(mine.result("defects.json")["rejected"], json!([]));
    mine.mine_paths(&refusing("Bad request"), &paths).exits(1).says("is refused without saying what was wrong");
}

#[test]
fn a_count_may_come_as_text() {
    let mut shop = Shop::default();
    let server = stand_in(move |request| {
        let mut answer = shop.answer(request)?;
        for name in ["count", "total", "removed"] {
            if let Some(number) = answer.body.get_mut(name) {
                *number = number.to_string().into();
            }
        }
        Some(answer)
    });
    Mine::new().mine_shop(&server, "--max-rounds 1").exits(0);
}

/// Things by name, which a PATCH may rename. `page` gives the part of the list that an offset asks for.
fn things(page: fn(Vec<Value>, u64) -> Vec<Value>) -> Server {
    let (mut things, mut last_id) = (BTreeMap::<String, u64>::new(), 500);
    stand_in(move |request| {
        let (path, query) = path_and_query(request);
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let addressed = path.strip_prefix("/things/").unwrap_or_default();
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric());
        let wrong = reply(400, json!({"error": "the body's name or the offset is invalid"}));
        let id = match (request.method.as_str(), things.get(addressed).copied()) {
            ("GET", _) if path == "/things" => {
                let Ok(offset) = query.get("offset").map_or(Ok(0), |it| it.parse()) else { return Some(wrong) };
                let mut all: Vec<_> = things.iter().map(|(name, id)| json!({"id": id, "name": name})).collect();
                all.sort_by_key(|thing| thing["id"].as_u64());
                return Some(reply(200, page(all, offset).into()));
            }
            ("POST", _) => last_id + 1,
            ("PATCH", Some(id)) => id,
            ("DELETE", Some(_)) => return Some(reply(200, json!(things.remove(addressed)))),
            (_, Some(id)) => return Some(reply(200, json!({"id": id, "name": addressed}))),
            (_, None) => return Some(reply(404, json!({}))),
        };
        let Some(name) = body["name"].as_str().filter(is_name).filter(|it| !things.contains_key(*it)) else {
            return Some(wrong);
        };
        things.remove(addressed);
        things.insert(name.to_owned(), id);
        last_id += 1;
        Some(reply(200, json!({"id": id, "name": name})))
    })
}

#[test]
fn a_rename_is_no_loss_and_an_offset_may_be_a_cursor() {
    let write = requiring("name", "{type: string}");
    let list = "{parameters: [{name: offset, in: query, schema: {type: integer, minimum: 0}}]}";
    let paths = format!(
        "/things: {{post: {write}, get: {list}}}, '/things/{{name}}': {{get: {{}}, delete: {{}}, patch: {write}}}"
    );
    let mine = Mine::new();
    let from_id = |all: Vec<Value>, first| all.into_iter().filter(|it| it["id"].as_u64() >= Some(first)).collect();
    mine.mine_paths(&things(from_id), &paths).exits(0);
    mine.mine_paths(&things(|all, _| all), &paths).exits(1);
    assert_eq!(mine.found(), ["4 GET /things"], "an offset that is ignored is still found");
}

#[test]
fn a_body_of_plain_text_may_be_anything() {
    let body = "{required: true, content: {text/plain: {schema: {type: string}}}}";
    let server = stand_in(|_| Some(reply(200, json!({}))));
    Mine::new().mine_paths(&server, &format!("/render: {{post: {{requestBody: {body}}}}}, /a: {{get: {{}}}}")).exits(0);
}

#[test]
fn a_write_that_is_acknowledged_without_an_id_is_not_taken_for_lost() {
    let (mut next, mut stored) = (0, std::collections::BTreeSet::new());
    let server = stand_in(move |request| {
        let (path, query) = path_and_query(request);
        let id = path.strip_prefix("/backups/").map(str::to_owned);
        Some(match (&*request.method, id, query.get("wait").map(String::as_str)) {
            ("POST", _, Some("false")) => reply(202, json!({"status": "accepted"})),
            ("POST", _, None | Some("true")) => {
                next += 1;
                stored.insert(format!("b{next}"));
                reply(200, json!({"id": format!("b{next}")}))
            }
            ("POST", ..) => reply(400, json!({"error": "wait must be a boolean"})),
            ("GET", Some(id), _) if stored.contains(&id) => reply(200, json!({"id": id})),
            ("DELETE", Some(id), _) if stored.remove(&id) => reply(200, json!({})),
            _ => reply(404, json!({"error": "no such backup"})),
        })
    });
    let (mine, wait) = (Mine::new(), "{name: wait, in: query, schema: {type: boolean}}");
    let paths = format!("/backups: {{post: {{parameters: [{wait}]}}}}, '/backups/{{id}}': {{get: {{}}, delete: {{}}}}");
    mine.mine_paths(&server, &paths).exits(0);
    assert!(std::fs::read_to_string(mine.last_run().join("evidence.jsonl")).unwrap().contains("state.acknowledged"));
}

#[test]
fn a_feature_that_is_not_configured_is_no_defect() {
    let server = checking(|body| match body.get("by").map(Value::as_str) {
        None | Some(Some("text")) => (200, json!({})),
        Some(Some("voice")) => (500, json!({"error": "the speech service is not configured"})),
        Some(_) => (400, json!({"error": "by must be text or voice"})),
    });
    let mine = Mine::new();
    mine.mine_paths(&server, &format!("/x: {{post: {}}}", taking("by: {enum: [text, voice]}"))).exits(0);
    assert!(mine.note("Inconclusive probes").contains("POST /x"));
}
