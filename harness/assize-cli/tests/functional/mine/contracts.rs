//! Reading specs, and the rules of the cache.

use std::fs;

use serde_json::{Value, json};

use super::{Mine, read_json, shop, shop_with};

const CACHED: &str = "results/mine/shop/1/structured_contract.json";

fn statements(mine: &Mine) -> Vec<String> {
    let contract = read_json(&mine.path(CACHED));
    let line = |it: &Value| {
        format!("{} {} {} {}", it["endpoint"], it["field"], it["rule"]["check"], it["rule"]["value"]).replace('"', "")
    };
    contract["constraints"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_version_of_a_spec_gives_the_same_constraints() {
    let node = |size: Value, to: &str| {
        json!({"allOf": [
            {"type": "object", "required": ["size"], "properties": {"size": size}},
            {"properties": {"parent": {"$ref": to}, "id": {"type": "integer", "readOnly": true}}},
        ]})
    };
    let newer = |version: &str, size: Value| {
        let body = json!({"required": true, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Node"}}}});
        let depth = json!({"name": "depth", "in": "query", "schema": {"type": "integer", "maximum": 9}});
        json!({"openapi": version, "paths": {"/nodes": {"post": {"requestBody": body, "parameters": [{"$ref": "#/components/parameters/Depth"}]}}},
            "components": {"parameters": {"Depth": depth}, "schemas": {"Node": node(size, "#/components/schemas/Node")}}})
    };
    let parameters = json!([
        {"name": "depth", "in": "query", "type": "integer", "maximum": 9},
        {"name": "node", "in": "body", "required": true, "schema": {"$ref": "#/definitions/Node"}},
    ]);
    let size = json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true, "x-nullable": true});
    let specs = [
        json!({"swagger": "2.0", "paths": {"/nodes": {"post": {"parameters": parameters}}}, "definitions": {"Node": node(size, "#/definitions/Node")}}),
        newer("3.0.3", json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true, "nullable": true})),
        newer("3.1.0", json!({"oneOf": [{"type": "null"}, {"type": "integer", "exclusiveMinimum": 0}]})),
    ];
    let wanted = [
        "POST /nodes /body type [object]",
        "POST /nodes /body/parent type [object]",
        "POST /nodes /body/size type [integer,null]",
        "POST /nodes /body/size required null",
        "POST /nodes /body/size above 0",
        "POST /nodes /query/depth type [integer]",
        "POST /nodes /query/depth maximum 9",
        "POST /nodes  answers null",
    ];
    for spec in specs {
        let mine = Mine::new();
        mine.write("spec.json", spec.to_string());
        mine.run("contract shop 1 --openapi spec.json").exits(0).says("1 endpoint and 8 constraints");
        assert_eq!(statements(&mine), wanted);
    }
}

#[test]
fn a_spec_reads_the_same_however_it_was_saved_and_a_broken_one_says_why() {
    let mine = Mine::new();
    mine.run("contract shop 1 --openapi shop.yaml").exits(0);
    let clean = statements(&mine);
    let utf16: Vec<u8> = format!("\u{feff}{}", shop::SPEC).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [format!("\u{feff}{}", shop::SPEC.replace('\n', "\r\n")).into_bytes(), utf16] {
        mine.write("shop.yaml", saved);
        mine.run("contract shop 1 --openapi shop.yaml --force").exits(0);
        assert_eq!(statements(&mine), clean);
    }
    mine.write("shop.yaml", shop::SPEC.replace("type: integer", "type: Integer"));
    mine.run("contract shop 1 --openapi shop.yaml").exits(0);
    assert_eq!(statements(&mine), clean);
    mine.write("shop.yaml", shop::SPEC.replacen("type: integer", "type: int", 1));
    mine.run("contract shop 1 --openapi shop.yaml").exits(0).says("\"int\" isn't a type");
    for (text, why) in [
        ("a: 1", "no `openapi` or `swagger` key"),
        ("openapi: 4.0.0", "version 4.0.0"),
        ("openapi: 3.0.0", "no operation"),
        ("a: [", "shop.yaml:"),
    ] {
        mine.write("shop.yaml", text);
        mine.run("contract shop 1 --openapi shop.yaml").exits(2).says(why);
    }
    mine.write("fixtures/targets/shop.yaml", "start: {comand: [a]}");
    mine.run("contract shop 1").exits(2).says("in `start`: unknown field `comand`");
}

#[test]
fn the_cache_is_reused_only_while_it_is_valid_fresh_and_for_this_target() {
    let (mine, server) = (Mine::new(), shop_with(&[]));
    mine.write("shop.yaml", "{openapi: 3.1.0, paths: {/v1/tasks: {get: {}}}}");
    mine.mine_shop(&server, "--contract false").exits(2).says("is missing: run `assize contract shop 1`");
    mine.mine_shop(&server, "--intel false").exits(2).says("is missing: run `assize intel shop`");
    assert!(mine.runs().is_empty());

    let make = "contract shop 1 --openapi shop.yaml";
    mine.run(make).exits(0);
    let fresh = fs::read_to_string(mine.path(CACHED)).unwrap();
    let is_untouched = |text: &str| fs::read_to_string(mine.path(CACHED)).unwrap() == text;
    mine.run(make).says("(cached");
    mine.mine_shop(&server, "").exits(0);
    assert!(is_untouched(&fresh));
    mine.mine_shop(&server, "--contract true").exits(0);
    assert!(!is_untouched(&fresh));

    let edited = fresh.replace("\"summary\": \"\"", "\"summary\": \"edited\"");
    mine.write(CACHED, &edited);
    mine.mine_shop(&server, "--contract false").exits(0).says("warning: ").says("checksum");
    assert!(is_untouched(&edited));
    mine.run(make).exits(0).says("again: it was edited");

    for (from, to, why) in
        [("\"version\": \"1\"", "\"version\": \"2\"", "mismatch"), ("\"format\": 1", "\"format\": 2", "has format 2")]
    {
        mine.write(CACHED, fresh.replace(from, to));
        mine.mine_shop(&server, "").exits(2).says(why);
        assert!(is_untouched(&fresh.replace(from, to)));
    }
    mine.run(&format!("{make} --force")).exits(2).says("has format 2");

    let made_days_ago = |days: i64| {
        let mut contract: Value = serde_json::from_str(&fresh).unwrap();
        contract.as_object_mut().unwrap().remove("passport");
        contract["generated"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days));
        let hash = assize_base::text::sha256(contract.to_string().as_bytes());
        contract["passport"] = json!({"algorithm": "sha256", "hash": hash});
        mine.write(CACHED, contract.to_string());
    };
    made_days_ago(6);
    mine.run(make).exits(0).says("(cached");
    made_days_ago(8);
    mine.mine_shop(&server, "--contract false").exits(0).says("is stale");
    mine.run(make).exits(0).says("again: it is older than 168 hours");
}

#[test]
fn the_review_drops_what_is_valid_once_serialised() {
    let mine = Mine::new();
    let either = json!({"name": "tags", "in": "query", "schema": {"type": "array", "items": {"type": "string"}}});
    mine.write(
        "spec.json",
        json!({"openapi": "3.0.0", "paths": {"/a": {"get": {"parameters": [either]}}}}).to_string(),
    );
    mine.run("mine shop 1 --openapi spec.json --dry-run").exits(0);
    let review = read_json(&mine.path("results/mine/shop/1/probes/review.json"));
    let dropped =
        review["dropped"].as_array().unwrap().iter().find(|it| it["about"] == "query.tags = \"unexpected\"").unwrap();
    assert_eq!(dropped["reason"], "it is valid once serialised");
    mine.run("check --root results/mine/shop/1/probes").exits(0);
}

#[test]
fn an_edit_to_any_file_that_a_contract_was_made_from_makes_it_stale() {
    let (mine, make) = (Mine::new(), "contract shop 1 --docs page.md");
    mine.write("fixtures/targets/shop.yaml", "openapi: shop.yaml");
    mine.write("page.md", "One.");
    mine.run(make).exits(0);
    mine.run(make).says("(cached");
    mine.write("shop.yaml", shop::SPEC.replace("maximum: 100", "maximum: 99"));
    mine.run(make).says("made from another spec");
    mine.write("page.md", "Two.");
    mine.run(make).says("made from another version of a page");
}

#[test]
fn each_part_of_a_spec_that_is_ignored_is_named() {
    let sound = json!([
        {"name": "Accept", "in": "header"},
        {"name": "a", "in": "query", "required": true, "type": "integer", "minimum": 0, "exclusiveMinimum": true},
        {"$ref": "#/nowhere"},
    ]);
    let flawed = json!([{"name": "a", "in": "qeury"}, {"name": "b", "in": "cookie"}, {"in": "query"}, {"name": "c", "in": "path"}]);
    let union = json!({"oneOf": (0..12).map(|number| json!({"const": number})).collect::<Value>()});
    let schema = json!({"required": "a", "properties": {
        "a": {"maximum": "ten", "maxLength": -1, "pattern": "(?=a)", "enum": "a"}, "b": "string", "c": {"allOf": [union, union]},
    }});
    let body = json!({"content": {"application/json": {"schema": schema}}});
    let paths = json!({"/a": {"parameters": flawed, "gett": {}, "get": {"parameters": sound}, "put": {"requestBody": {}}},
        "/b": {"post": {"requestBody": body}}});
    let mine = Mine::new();
    mine.write("spec.json", json!({"openapi": "3.0.0", "paths": paths}).to_string());
    mine.run("mine shop 1 --openapi spec.json --dry-run").exits(0).says("gett is ignored").says("and 9 more");
    let mut ignored: Vec<String> = (read_json(&mine.path(CACHED))["fallbacks"].as_array().unwrap().iter())
        .filter_map(|it| it["what"].as_str()?.strip_prefix("#/paths/~1")?.strip_suffix(" is ignored"))
        .map(|at| at.replace("b/post/requestBody/content/application~1json/schema", "body"))
        .collect();
    ignored.sort();
    let wanted = "a/gett a/parameters/0 a/parameters/1 a/parameters/2 a/parameters/3 a/put/requestBody \
        body/properties/a/enum body/properties/a/maxLength body/properties/a/maximum body/properties/a/pattern \
        body/properties/b body/properties/c body/required";
    assert_eq!(ignored.join(" "), wanted);
    mine.run(&format!("mine shop 1 --openapi spec.json --max-rounds 1 --url {}", shop_with(&[]).url))
        .says("and 9 more");
}

#[test]
fn a_mistake_in_a_profile_is_refused_or_named() {
    let mine = Mine::new();
    for (field, schema, status, said) in [
        ("limit", "{maximum: 5}", 2, "`limit`, which `GET /tasks` doesn't have"),
        ("query.limit.most", "{maximum: 5}", 2, "doesn't have"),
        ("query.limit", "{maximun: 5}", 2, "no rule that can be checked; profile/constraints/0/schema/maximun"),
        ("query.limit", "{maximum: 5, minimum: few}", 0, "profile/constraints/0/schema/minimum is ignored"),
    ] {
        let stated = format!("{{endpoint: GET /tasks, field: {field}, schema: {schema}, source: s}}");
        mine.write("fixtures/targets/shop.yaml", format!("constraints: [{stated}]"));
        mine.run("contract shop 1 --openapi shop.yaml").exits(status).says(said);
    }
    let statement = "{sql: SELECT <n>, parameters: {n: {items: {maximun: 5}}, m: {}}, source: s}";
    let sentinel = "{field: limit, value: 0, means: all, source: s}";
    mine.write("fixtures/targets/shop.yaml", format!("statements: {{s: {statement}}}\nsentinels: [{sentinel}]"));
    mine.run("contract shop 1").exits(0).says("n/items/maximun is").says("parameters/m is").says("sentinels/0 is");
}

#[test]
fn every_rule_under_all_of_counts_and_so_does_each_use_of_a_schema() {
    let address = json!({"properties": {"zip": {"allOf": [{"minimum": 1}, {"minimum": 5}]}}});
    let uses = json!({"properties": {"billing": {"$ref": "#/address"}, "shipping": {"$ref": "#/address"}}});
    let paths = json!({"/a": {"post": {"requestBody": {"content": {"application/json": {"schema": uses}}}}}});
    let mine = Mine::new();
    mine.write("spec.json", json!({"openapi": "3.0.0", "paths": paths, "address": address}).to_string());
    mine.run("contract shop 1 --openapi spec.json").exits(0);
    let wanted = ["billing/zip minimum 1", "billing/zip minimum 5", "shipping/zip minimum 1", "shipping/zip minimum 5"];
    assert_eq!(statements(&mine)[..4], wanted.map(|it| format!("POST /a /body/{it}")));
}

#[test]
fn records_are_inserted_by_the_shortest_path_that_takes_them_in_any_alternative() {
    let record = "{properties: {id: {type: integer}, vector: {type: array, items: {type: number}}}}";
    let list = format!("{{type: object, properties: {{records: {{type: array, items: {record}}}}}}}");
    let either =
        format!("{{anyOf: [{{type: object, required: [file], properties: {{file: {{type: string}}}}}}, {list}]}}");
    let put =
        |schema: &str| format!("{{put: {{requestBody: {{content: {{application/json: {{schema: {schema}}}}}}}}}}}");
    let (part, whole, mine) = (put(&list), put(&either), Mine::new());
    mine.write(
        "shop.yaml",
        format!(
            "{{openapi: 3.1.0, paths: {{/sets: {{post: {{}}}}, '/sets/{{id}}': {{get: {{}}, delete: {{}}}},
             '/sets/{{id}}/part/vectors': {part}, '/sets/{{id}}/records': {whole}}}}}"
        ),
    );
    mine.run("contract shop 1 --openapi shop.yaml").exits(0);
    let contract = read_json(&mine.path(CACHED));
    assert_eq!(contract["store"]["insert"]["endpoint"], "PUT /sets/{id}/records");
}
