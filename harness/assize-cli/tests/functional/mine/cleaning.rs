//! What mining creates on the user's server is deleted, or reported.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::shop::Shop;
use super::stand_in::{Reply, path_and_query, reply, stand_in};
use super::{Mine, TASKS, pause};
use crate::support::{Request, Server};

fn tasks(
    mut answer: impl FnMut(&mut Shop, &Request) -> Option<Reply> + Send + 'static,
) -> (Mine, Server, Arc<Mutex<Shop>>) {
    let (mine, shop) = (Mine::new(), Arc::new(Mutex::new(Shop::default())));
    mine.write("shop.yaml", TASKS);
    let served = shop.clone();
    (mine, stand_in(move |request| answer(&mut served.lock().unwrap(), request)), shop)
}

#[test]
fn each_thing_that_the_server_would_not_delete_is_reported() {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let (noted, mut allowed) = (kept.clone(), 3);
    let (mine, server, _) = tasks(move |shop, request| {
        let reading = Request { method: "GET".into(), ..request.clone() };
        if request.method == "DELETE" && shop.answer(&reading)?.status == 200 {
            allowed -= 1;
            if allowed < 0 {
                noted.lock().unwrap().push(request.path.clone());
                return Some(reply(409, json!({"error": "in use"})));
            }
        }
        shop.answer(request)
    });
    mine.mine_shop(&server, "--max-rounds 1").exits(0).says("couldn't be deleted from the server");
    let (note, kept) = (mine.note("Left on the server"), kept.lock().unwrap());
    assert!(!kept.is_empty() && kept.iter().all(|path| note.contains(&format!("{path}: HTTP 409"))), "{kept:?} {note}");
    mine.run("clean --list").says("DELETE");
}

#[test]
fn a_thing_that_a_probe_deleted_itself_is_not_reported() {
    let (mine, server, shop) = tasks(|shop, request| {
        let answer = shop.answer(request)?;
        Some(if answer.status == 404 { reply(400, answer.body) } else { answer })
    });
    mine.mine_shop(&server, "--max-rounds 1").exits(0);
    assert!(shop.lock().unwrap().is_empty());
    assert_eq!(mine.note("Left on the server"), "null");
}

#[test]
fn a_child_that_went_with_its_parent_is_not_reported() {
    let mut number = 100;
    let server = stand_in(move |request| {
        number += 1;
        let is_locked = request.method == "DELETE" && request.path.contains("/files/") && number > 120;
        Some(if is_locked { reply(409, json!({"error": "locked"})) } else { reply(200, json!({"id": number})) })
    });
    let mine = Mine::new();
    let folders = "/folders: {post: {}}, '/folders/{id}': {delete: {}}";
    let files = "'/folders/{id}/files': {post: {}}, '/folders/{id}/files/{file}': {delete: {}}";
    mine.mine_paths(&server, &format!("{folders}, {files}"));
    assert!(server.requests().iter().skip(20).any(|it| it.method == "DELETE" && it.path.contains("/files/")));
    assert_eq!(mine.note("Left on the server"), "null");
}

#[test]
fn nothing_is_deleted_by_an_id_that_never_came() {
    let mut named = 4;
    let (mine, server, _) = tasks(move |shop, request| {
        let answer = shop.answer(request)?;
        named -= i32::from(request.method == "POST");
        Some(if request.method == "POST" && answer.status == 200 && named < 0 { reply(200, json!({})) } else { answer })
    });
    mine.mine_shop(&server, "--max-rounds 1");
    assert!(mine.note("Left on the server").contains("no way to delete it is known"));
    assert!(server.requests().iter().all(|it| it.method != "DELETE" || it.path != "/v1/tasks/"));
}

#[test]
fn a_survey_that_is_stopped_leaves_nothing_behind() {
    for signal in ["INT", "KILL"] {
        let (mut pause, stopper) = pause();
        let (mine, server, shop) = tasks(move |shop, request| {
            // A task exists by now, and the way to delete it is still unknown.
            if request.method == "GET" && shop.tasks() == 1 && pause.once() && signal == "KILL" {
                return None;
            }
            shop.answer(request)
        });
        let line = format!("mine shop 1 --url {} --openapi shop.yaml --max-rounds 1", server.url);
        assert_eq!(stopper.stop(&mine, &line, signal), (signal == "INT").then_some(130));
        assert_eq!(shop.lock().unwrap().is_empty(), signal == "INT");
        mine.run(&line).exits(0).says("Continuing");
        assert!(shop.lock().unwrap().is_empty(), "{signal}");
    }
}

#[test]
fn what_is_on_a_server_that_went_down_is_deleted_once_it_is_back() {
    let is_down = Arc::new(Mutex::new(false));
    let (switch, mut is_fragile) = (is_down.clone(), true);
    let (mine, server, shop) = tasks(move |shop, request| {
        let mut is_down = switch.lock().unwrap();
        *is_down |= request.method == "DELETE" && std::mem::take(&mut is_fragile);
        if *is_down { None } else { shop.answer(request) }
    });
    mine.mine_shop(&server, "--max-rounds 1")
        .exits(2)
        .says("after an ordinary request to DELETE")
        .says("assize resume");
    assert_eq!(shop.lock().unwrap().tasks(), 1);
    *is_down.lock().unwrap() = false;
    mine.mine_shop(&server, "--max-rounds 1").exits(2).says("Continuing").says("The gate failed on crashes");
    assert_eq!(shop.lock().unwrap().tasks(), 0);
    assert!(!mine.last_run().join("open_world.json").exists());
}

#[test]
fn what_a_probe_created_before_it_killed_the_server_is_deleted_once_that_is_back() {
    let (things, mut id, mut unanswered) = (Arc::new(Mutex::new(BTreeSet::new())), 100, 0);
    let held = things.clone();
    let server = stand_in(move |request| {
        let mut things = held.lock().unwrap();
        // It is down for this request, and for the undo after it.
        unanswered += if request.path.ends_with("?depth=0") { 2 } else { 0 };
        if unanswered > 0 {
            unanswered -= 1;
            return None;
        }
        id += 1;
        let is_done = match request.method.as_str() {
            "POST" => things.insert(format!("/things/{id}")),
            "DELETE" => things.remove(&request.path),
            _ => request.path == "/" || things.contains(path_and_query(request).0),
        };
        Some(reply(if is_done { 200 } else { 404 }, json!({"id": id})))
    });
    let (mine, get) = (Mine::new(), "{parameters: [{name: depth, in: query, schema: {type: integer}}]}");
    let paths = format!("/things: {{post: {{}}}}, '/things/{{id}}': {{get: {get}, delete: {{}}}}");
    mine.mine_paths(&server, &paths).exits(1).says("query.depth = 0");
    assert_eq!(*things.lock().unwrap(), BTreeSet::new());
    assert_eq!(mine.note("Left on the server"), "null");
}
