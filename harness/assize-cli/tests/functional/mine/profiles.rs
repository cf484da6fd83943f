//! How a profile starts a server and checks its health.

use serde_json::json;

use super::Mine;
use super::stand_in::{reply, stand_in};

#[test]
fn a_health_check_has_the_base_path_once() {
    let known = ["/v1/.well-known/ready", "/v1/meta"];
    let server =
        stand_in(move |request| Some(reply(if known.contains(&&*request.path) { 200 } else { 404 }, json!({}))));
    let mine = Mine::new();
    mine.write("shop.yaml", "{swagger: '2.0', basePath: /v1, paths: {/meta: {get: {}}}}");
    mine.write("fixtures/targets/shop.yaml", "health: {http: GET <url>/v1/.well-known/ready}");
    for end in ["", "/v1", "/v1/"] {
        mine.run(&format!("mine shop 1 --url {}{end} --openapi shop.yaml --max-rounds 1", server.url)).exits(0);
    }
}

#[test]
fn a_server_is_started_in_the_first_way_whose_program_is_on_path() {
    let mine = Mine::new();
    let ways = "[{command: [no-such-program]}, {command: [sh, -c, 'echo second <version>']}, {command: [sh, -c, 'echo third']}]";
    mine.write("fixtures/targets/Shop.YAML", format!("openapi: shop.yaml\nversions: {{'2.3': {{start: {ways}}}}}"));
    mine.run("mine shop 2.3.5").exits(2).says("second 2.3.5");
    mine.run("mine shop 2.30").exits(2).says("no profile says how to start shop");
}
