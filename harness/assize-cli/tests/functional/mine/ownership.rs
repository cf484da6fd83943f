//! Mining changes only what it created, whatever the method.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::stand_in::{reply, stand_in};
use super::{Mine, requiring, taking};
use crate::support::Server;

fn agreeable() -> Server {
    stand_in(|request| Some(reply(200, if request.path == "/notes" { json!({"id": 5151}) } else { json!({}) })))
}

fn writes(server: &Server) -> Vec<String> {
    let writes = server.requests().into_iter().filter(|it| it.method != "GET");
    writes.map(|it| format!("{} {} {}", it.method, it.path, it.body)).collect()
}

#[test]
fn a_write_to_what_was_there_is_listed_and_needs_allow_write() {
    let risky = [
        "POST /notes/bulk_delete",
        "POST /cache/flush",
        "POST /user/avatar",
        "PATCH /me",
        "PUT /settings",
        "DELETE /trash",
    ];
    let operation = taking("filter: {type: string}");
    let paths = risky.map(|key| {
        let (method, path) = key.split_once(' ').unwrap();
        format!("{path}: {{{}: {operation}}}", method.to_lowercase())
    });
    let paths = format!(
        "/notes: {{post: {{}}}}, '/notes/{{id}}': {{delete: {{}}}}, /snapshots: {{post: {{}}}}, {}",
        paths.join(", ")
    );
    let (mine, server) = (Mine::new(), agreeable());
    let sent = |key: &str| writes(&server).iter().any(|it| it.starts_with(key));
    mine.mine_paths(&server, &paths);
    assert!(sent("DELETE /notes/5151") && !sent("POST /snapshots"));
    for key in risky {
        assert!(!sent(key), "{key}");
        assert!(mine.note("Left out to protect your data").contains(&format!("--allow-write '{key}'")), "{key}");
    }
    mine.mine_shop(&server, "--allow-write /nowhere").exits(2).says("matches no endpoint");
    mine.mine_shop(&server, "--max-rounds 1 --new --allow-write /notes/* --allow-write /me");
    assert_eq!(risky.map(sent), [true, false, false, true, false, false]);
}

#[test]
fn a_bulk_write_always_names_what_mining_created() {
    let ids = requiring("note_ids", "{type: array, items: {type: integer, example: 1}}");
    let paths = format!("/notes: {{post: {{}}}}, '/notes/{{id}}': {{delete: {{}}}}, /notes/archive: {{post: {ids}}}");
    let server = agreeable();
    Mine::new().mine_paths(&server, &paths);
    let mut archived = writes(&server);
    archived.retain(|it| it.starts_with("POST /notes/archive"));
    assert!(archived.iter().any(|it| it.ends_with("[5151]}")), "{archived:#?}");
    for never in ["{}", "[]", "null", "[1]"] {
        assert!(!archived.iter().any(|it| it.contains(never)), "{never} in {archived:#?}");
    }
}

#[test]
fn shrinking_a_bulk_write_keeps_what_confines_it() {
    let server = stand_in(|request| {
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        Some(match request.path.as_str() {
            "/notes/archive" if !body["note_ids"].is_array() => reply(400, json!({"error": "note_ids is required"})),
            "/notes/archive" if body["level"] == 2 => reply(500, json!({})),
            _ => reply(200, json!({"id": 5151})),
        })
    });
    let archive = taking("note_ids: {type: array, items: {type: integer}}, level: {enum: [1, 2]}");
    let paths =
        format!("/notes: {{post: {{}}}}, '/notes/{{id}}': {{delete: {{}}}}, /notes/archive: {{post: {archive}}}");
    Mine::new().mine_paths(&server, &paths).exits(1).says("body.level = 2 gets a 500");
    let mut failing = writes(&server);
    failing.retain(|it| it.contains(r#""level":2"#));
    assert!(failing.iter().all(|it| it.contains("[5151]")), "{failing:#?}");
}

#[test]
fn no_small_number_is_the_id_of_a_write() {
    let delete = "{parameters: [{name: id, in: path, schema: {type: integer}}]}";
    let server = agreeable();
    Mine::new().mine_paths(&server, &format!("/notes: {{post: {{}}}}, '/notes/{{id}}': {{delete: {delete}}}"));
    let sent = |id: i32| writes(&server).contains(&format!("DELETE /notes/{id} "));
    assert_eq!([-1, 0, 1, 5151].map(sent), [true, false, false, true]);
}

#[test]
fn a_thing_that_a_probe_renamed_is_deleted_under_its_new_name() {
    let names = Arc::new(Mutex::new(BTreeSet::from(["mine".to_owned()])));
    let held = names.clone();
    let server = stand_in(move |request| {
        let (name, mut names) = (request.path.rsplit('/').next()?, held.lock().unwrap());
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let is_plain = |name: &&str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric());
        let is_done = match (request.method.as_str(), body["name"].as_str().filter(is_plain)) {
            ("POST", _) => names.insert(name.to_owned()),
            ("DELETE", _) => names.remove(name),
            ("PUT", Some(new)) => names.remove(name) && names.insert(new.to_owned()),
            _ => names.contains(name),
        };
        Some(reply(if is_done { 200 } else { 404 }, json!({})))
    });
    let put = taking("name: {type: string, example: mine}");
    Mine::new()
        .mine_paths(&server, &format!("'/variables/{{variablename}}': {{post: {{}}, delete: {{}}, put: {put}}}"));
    assert!(writes(&server).iter().any(|it| it.contains(r#"{"name":"n"#)));
    assert!(!writes(&server).iter().any(|it| it.contains("mine")));
    assert_eq!(Vec::from_iter(names.lock().unwrap().clone()), ["mine"]);
}

/// Mines an API with more probes than a round takes, and gives what was asked for, in order.
fn asked_of_a_large_api(pause: Duration, flags: &str) -> Vec<String> {
    let server = stand_in(move |request| {
        std::thread::sleep(pause);
        Some(reply(if request.path == "/x?limit=2147483647" { 500 } else { 200 }, json!({})))
    });
    let flag = |n| format!("{{name: flag{n}, in: query, schema: {{type: string}}}}");
    let others = Vec::from_iter((0..200).map(flag)).join(", ");
    let parameters = format!("[{{name: limit, in: query, schema: {{type: integer}}}}, {others}]");
    let mine = Mine::new();
    mine.write("shop.yaml", format!("{{openapi: 3.1.0, paths: {{/x: {{get: {{parameters: {parameters}}}}}}}}}"));
    mine.mine_shop(&server, flags).exits(1).says("query.limit = 2147483647 gets a 500");
    server.requests().into_iter().map(|request| request.path).collect()
}

#[test]
fn sizes_that_could_exhaust_your_server_end_a_run_that_has_no_room_for_all_probes() {
    for (pause, flags) in [(0, "--max-rounds 1"), (50, "--max-time 24s")] {
        let asked = asked_of_a_large_api(Duration::from_millis(pause), flags);
        let first = asked.iter().position(|path| path.contains("2147483647")).unwrap();
        assert!(first > 20 && !asked[first..].iter().any(|path| path.contains("flag")), "{flags}: {asked:?}");
    }
}

#[test]
fn sizes_that_could_exhaust_your_server_come_last() {
    let list =
        |path| format!("{path}: {{get: {{parameters: [{{name: limit, in: query, schema: {{type: integer}}}}]}}}}");
    let (mine, server) = (Mine::new(), agreeable());
    mine.mine_paths(&server, &["/a", "/b", "/c"].map(list).join(", "));
    let probes = mine.result("rounds/1/probes.json");
    let is_large = probes["probes"].as_array().unwrap().iter().map(|it| it["about"] == "query.limit = 2147483647");
    let is_large: Vec<bool> = is_large.collect();
    assert!(is_large.is_sorted() && is_large.ends_with(&[false, true, true, true]), "{is_large:?}");
}
