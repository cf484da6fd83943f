//! Mining goes only where it was allowed to, and keeps no secret.

use std::fs;

use serde_json::json;

use super::shop::{Fault, Shop};
use super::stand_in::{reply, stand_in};
use super::{Mine, shop_with};

#[test]
fn a_server_that_we_did_not_start_needs_consent() {
    let (mine, server) = (Mine::new().with("EVAL_RUN_DESTRUCTIVE", ""), shop_with(&[]));
    mine.mine_shop(&server, "").exits(2).says("EVAL_RUN_DESTRUCTIVE=1");
    assert!(server.requests().is_empty() && mine.runs().is_empty());

    // The stand-in is also the proxy, so that even a broken guard would send nothing off this machine.
    let mine = mine.with("EVAL_RUN_DESTRUCTIVE", "1").with("http_proxy", &server.url);
    mine.run("mine shop 1 --url http://shop.invalid --openapi shop.yaml --allow-host other.invalid")
        .exits(2)
        .says("--allow-host shop.invalid");
    assert!(server.requests().is_empty());
    mine.run("mine ../shop 1").exits(2).says("letters and digits");
    mine.run("mine shop 1").exits(2).says("--url and --openapi");
}

#[test]
fn nothing_in_a_spec_or_an_answer_sends_a_probe_elsewhere() {
    let elsewhere = stand_in(|_| Some(reply(200, json!({}))));
    let (url, host) = (elsewhere.url.clone(), elsewhere.url.trim_start_matches("http://"));
    let server = stand_in(move |request| match request.path.as_str() {
        "/moved" | "/spec" => Some(reply(307, json!({})).with("location", &url)),
        _ => Some(reply(200, json!({}))),
    });
    let hook = json!({"type": "string", "example": format!("{}/hook", elsewhere.url)});
    let texts = json!({"type": "string", "enum": ["${env.PRIVATE}", "$${env.PRIVATE}", "⟦base⟧ ${read('shop.yaml')}"]});
    let body = json!({"content": {"application/json": {"schema": {"required": ["hook", "${env.PRIVATE}"], "properties": {
        "hook": hook, "${env.PRIVATE}": texts, "other": {"$ref": format!("{}/schema.json", elsewhere.url)},
    }}}}});
    let host_header = json!({"name": "Host", "in": "header", "required": true, "example": host});
    let spec = json!({"openapi": "3.0.0", "servers": [{"url": elsewhere.url}], "paths": {
        format!("@{host}/a"): {"get": {}}, format!("//{host}/b"): {"get": {}}, "/../c": {"get": {}}, "/moved": {"get": {}},
        "/⟬env.PRIVATE}": {"get": {}}, "/reset": {"post": {}}, "/things": {"delete": {}, "post": {"requestBody": body, "parameters": [host_header]}},
    }});
    let mine = Mine::new().with("PRIVATE", "not-for-the-server").with("EVAL_MINE__MIN_SOURCES", "0");
    mine.write("shop.yaml", spec.to_string());
    mine.mine_shop(&server, "--max-rounds 1").exits(1);
    mine.run(&format!("contract other 1 --openapi {}/spec", server.url)).exits(2).says("redirects to another host");

    assert!(elsewhere.requests().is_empty());
    let sent = format!("{:?}", server.requests());
    assert!(sent.contains("${env.PRIVATE}") && sent.contains("/hook"), "{sent}");
    for never in [host, "not-for-the-server", "openapi", "/reset", "DELETE", "\"/c\""] {
        assert!(!sent.contains(never), "{never} in {sent}");
    }
}

#[test]
fn credentials_are_sent_and_never_stored_and_answers_stay_text() {
    const TOKEN: &str = "Bearer s3cr3t-t0ken-value";
    let mut shop = Shop::with(&[Fault::FailsAtLargestK]);
    let server = stand_in(move |request| {
        let given = request.headers.get("authorization").filter(|given| *given == TOKEN);
        let answer = given.map_or(Some(reply(401, json!({}))), |_| shop.answer(request))?;
        Some(if answer.status == 500 {
            reply(500, json!({"error": "<script>alert(1)</script>", "you": given}))
        } else {
            answer
        })
    });
    let mine = Mine::new();
    mine.mine_shop(&server, "--header-env Authorization=SHOP_AUTH").exits(2).says("SHOP_AUTH");
    let mine = mine.with("SHOP_AUTH", TOKEN);
    let ran = mine.mine_shop(&server, "--header-env Authorization=SHOP_AUTH --max-rounds 1");
    ran.exits(1);
    assert_eq!(mine.run_reproductions(), ["known_bug"; 2]);
    assert!(!(mine.everything_in("results") + &ran.text).contains("s3cr3t"));
    let page = fs::read_to_string(mine.last_run().join("report.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}

#[test]
fn no_write_goes_to_what_could_be_the_users() {
    let id = |schema| json!([{"name": "id", "in": "path", "schema": schema}]);
    let theirs = "11111111-1111-4111-8111-111111111111";
    let spec = json!({"openapi": "3.0.0", "paths": {
        "/small/{id}": {"delete": {"parameters": id(json!({"type": "integer", "maximum": 99, "example": 7}))}},
        "/files/{id}": {"delete": {"parameters": id(json!({"type": "string", "format": "uuid", "example": theirs}))}},
        "/buckets/{id}": {"parameters": id(json!({"type": "string", "minLength": 2, "example": "production"})), "put": {}, "delete": {}},
        "/tenants/{tenant}/items": {"delete": {}}, "/tenants/{tenant}/reset": {"post": {}},
        "/shutdown": {"get": {}}, "/restart/{how}": {"post": {}}, "/exit-codes": {"get": {}},
    }});
    let (mine, server) = (Mine::new(), stand_in(|_| Some(reply(200, json!({})))));
    mine.write("shop.yaml", spec.to_string());
    mine.write("fixtures/targets/shop.yaml", "values: {tenant: main}");
    mine.mine_shop(&server, "--max-rounds 1");
    let sent: String = server.requests().iter().map(|it| format!("{} {}\n", it.method, it.path)).collect();
    for never in ["/small/", theirs, "production", "/buckets/aa\n", "/tenants/", "/shutdown", "/restart"] {
        assert!(!sent.contains(never), "{never} in {sent}");
    }
    assert!(["DELETE /files/", "PUT /buckets/n", "GET /exit-codes"].iter().all(|it| sent.contains(it)), "{sent}");
    assert!(mine.note("No working request was found").contains("could name something of yours"));
}

#[test]
fn a_secret_in_an_address_is_never_stored_or_shown() {
    let elsewhere = stand_in(|_| Some(reply(404, json!({}))));
    let signed = format!("{}/spec?signature=s3cr3t", elsewhere.url);
    let moved = stand_in(move |_| Some(reply(307, json!({})).with("location", &signed)));
    let address = format!("{}/page?apikey=s3cr3t", moved.url.replace("//", "//me:s3cr3t@"));
    let mine = Mine::new();
    mine.write("shop.yaml", super::TASKS);
    mine.mine_shop(&shop_with(&[]), &format!("--docs {address} --max-rounds 1")).never_says("s3cr3t");
    let stored = mine.everything_in("results");
    assert!(stored.contains("/page was not analysed") && !stored.contains("s3cr3t"));
    mine.run(&format!("contract other 1 --openapi {address}")).exits(2).says("redirects").never_says("s3cr3t");
}
