//! The `http` step on the wire: compression, versions, authentication, cookies, proxies and streams of JSON lines.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};

use crate::support::{Outcome, Project, Server, read_request, reply};

/// What the reference encoder makes of `{"words":"hello hello ... "}`, and of 128 MiB of zeros.
const BROTLI: &str = "1b8300f81d0976ec840bcf9f10b116617bdbdb3a65687d0a842d259924b73aa087ee19e40603";
const BROTLI_BOMB: &str = "cfffff7f002400e2b14072effff9ffff0f8004401c1680eefd3fffffff01900088c302d0bdffe7ffff3f001200715800baf7fffcffff074002200e0b40f7fe9fffffff004800c46101e8defff3ffff1f000980382c00ddfb7ffeffff032001108705a07bff3f";

fn run(cases: &str, server: &Server) -> Outcome {
    let outcome = Project::new(cases).env("URL", &server.url).file("cases/_suite.yaml", BASE).assize(&["run", "-j1"]);
    outcome.ends_as_named();
    outcome
}

const BASE: &str = "defaults: {base_url: '${env.URL}'}";

fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    all(GzEncoder::new(bytes, Compression::best()))
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

/// A zstd frame with a window of 128 KiB, and these blocks.
fn zstd(blocks: &[u8]) -> Vec<u8> {
    [b"\x28\xb5\x2f\xfd\x00\x38", blocks, b"\x01\x00\x00"].concat()
}

#[test]
fn a_compressed_reply_is_decoded_and_a_broken_one_proves_nothing() {
    let text = format!(r#"{{"words":"{}"}}"#, "hello ".repeat(20)).into_bytes();
    let server = Server::start(move |request| {
        let (coding, body) = match &request.path[1..] {
            "gzip" => ("GZIP", gzip(&text)),
            "deflate" => ("deflate", all(ZlibEncoder::new(&text[..], Compression::best()))),
            "br" => ("br", unhex(BROTLI)),
            "zstd" => ("zstd", zstd(&[&((text.len() as u32) << 3).to_le_bytes()[..3], &text].concat())),
            "twice" => ("br, gzip", gzip(&unhex(BROTLI))),
            "cut" => ("gzip", gzip(&text).split_last_chunk::<4>().unwrap().0.to_vec()),
            "empty" => ("gzip", Vec::new()),
            _ => ("lzma", text.clone()),
        };
        reply(200, &[&format!("Content-Encoding: {coding}")], body)
    });
    let cases = r#"
cases:
  passed_each:
    steps:
      - each: [gzip, deflate, br, zstd, twice]
        steps: [{http: {url: "/${item}", compressed: true}, expect: {json.words: {length: 120}}}]
  passed_unasked: {steps: [{http: GET /gzip, expect: {body: {contains: hello}, raw_body | hex: {starts_with: 1f8b}}}]}
  passed_empty: {steps: [{http: {url: /empty, compressed: true}, expect: {body: ""}}]}
  passed_raw: {steps: [{http: GET /other, expect: {raw_body: {contains: hello}}}]}
  failed_cut: {steps: [{http: GET /cut, expect: {body: {not_contains: fatal}}}]}
  failed_cut_unchecked: {steps: [{http: {url: /cut, compressed: true}}]}
  failed_unknown: {steps: [{http: GET /other, expect: {body: {contains: hello}}}]}
"#;
    run(cases, &server).says("the body isn't valid gzip").says("unknown Content-Encoding `lzma`");
    let asked: Vec<_> = server.requests().iter().filter_map(|it| it.headers.get("accept-encoding").cloned()).collect();
    assert_eq!(asked, ["gzip, deflate, br, zstd"; 7]);
}

#[test]
fn a_decompression_bomb_is_refused_at_the_output_limit() {
    let mebibyte = gzip(&vec![0; 1 << 20]);
    // 4 GiB each, and 4 TiB in two layers.
    let (members, runs) = (mebibyte.repeat(4096), zstd(&b"\x02\x00\x10\x00".repeat(32768)));
    let nested = gzip(&mebibyte.repeat(256)).repeat(16384);
    let server = Server::start(move |request| match &request.path[1..] {
        "gzip" => reply(200, &["Content-Encoding: gzip"], &members),
        "zstd" => reply(200, &["Content-Encoding: zstd"], &runs),
        "br" => reply(200, &["Content-Encoding: br"], unhex(BROTLI_BOMB)),
        _ => reply(200, &["Content-Encoding: gzip, gzip"], &nested),
    });
    let cases = r#"
cases:
  failed_gzip: {steps: [{http: {url: /gzip, compressed: true}}]}
  failed_zstd: {steps: [{http: {url: /zstd, compressed: true}}]}
  failed_brotli: {steps: [{http: {url: /br, compressed: true}}]}
  failed_nested: {steps: [{http: {url: /nested, compressed: true}}]}
  failed_unasked: {steps: [{http: GET /zstd, expect: {body: {not_contains: x}}}]}
"#;
    for record in &run(cases, &server).records {
        assert!(
            record.to_string().contains("once decompressed, `body` is past the limit of 16 MiB"),
            "{}",
            record["reason"]
        );
    }
}

#[test]
fn cookies_have_their_own_attributes_and_no_pattern_spans_two_headers() {
    let server = Server::start(|request| match request.path.as_str() {
        "/login" => reply(302, &["Set-Cookie: early=1; Path=/me", "Location: /set?next=1"], ""),
        "/set?next=1" => {
            let theme = "Set-Cookie: theme=\"a=b\"; httponly; SECURE; SameSite=lax; Max-Age=60; Domain=127.0.0.1; \
                         Expires=Wed, 13-Jan-2100 22:23:01 GMT";
            reply(200, &["Set-Cookie: session=abc; Path=/", theme], "")
        }
        "/latin" => b"HTTP/1.0 200 OK\r\nX-Name: caf\xe9\r\n\r\n".into(),
        _ => reply(200, &[], request.headers.get("cookie").map_or("", String::as_str)),
    });
    let cases = r#"
cases:
  passed_cookies:
    steps:
      - http: {url: /login, follow: true}
        expect:
          cookies.session: {equals: {value: abc, path: /, http_only: false, secure: false}}
          cookies.theme: {includes: {value: '"a=b"', http_only: true, secure: true, same_site: Lax, max_age: 60}}
          cookies.theme.expires | timestamp: 4103562181
          cookies.early.value: "1"
          header_values('Set-Cookie'): {length: 2}
          header_values('x-none'): []
          header_values('set-cookie', redirects[0].headers): ["early=1; Path=/me"]
          headers['set-cookie']: {matches: [^theme=.*httponly, ^session], not_matches: "session=[^!]*httponly"}
          headers['set-cookie'] | lower is matching('session=.*secure'): false
          headers['set-cookie'] | capture('session=(.*)'): abc; Path=/
          redirects: {includes: [{status: 302, url: "${env.URL}/login", location: "${env.URL}/set?next=1"}]}
          version: 1.1
      - {http: {url: /me, cookies: {early: "2", own: x}}, expect: {body: 'session=abc; theme="a=b"; early=2; own=x'}}
      - {http: GET /later, expect: {body: {contains: own=x}, cookies: {length: 0}, redirects: []}}
  failed_across: {steps: [{http: "GET /set?next=1", expect: {"headers['set-cookie']": {matches: session=.*httponly}}}]}
  failed_exists: {steps: [{http: GET /me, expect: {"header_values('x-none')": {exists: true}}}]}
  failed_flag: {steps: [{http: "GET /set?next=1", expect: {cookies.session.http_only: {exists: true}}}]}
  failed_flag_in_brackets:
    steps: [{http: "GET /set?next=1", expect: {"cookies.session['http_only']": {exists: true}}}]
  passed_undo:
    steps: [{http: GET /login, expect: {status: 302}, undo: [{http: "DELETE ${header_values('location')[0]}"}]}]
  failed_two_in_one: {steps: [{http: {url: /me, cookies: {a: "1; admin=1"}}}]}
  passed_bytes: {steps: [{http: GET /latin, expect: {"headers['x-name'] | decode('latin1')": café, version: 1.0}}]}
  failed_bytes: {steps: [{http: GET /latin, expect: {"headers['x-name']": {not_contains: é}}}]}
  passed_own_variable: {vars: {version: 7}, steps: [{http: GET /me, expect: {version: 7}}]}
"#;
    run(cases, &server)
        .says("the cookie `a` can't hold a `;`")
        .says("isn't UTF-8")
        .says("nothing matched")
        .says("lacks this flag");
}

#[test]
fn a_request_can_repeat_a_header_log_in_and_send_bytes() {
    let project = Project::new(
        r#"
cases:
  passed:
    headers: {Authorization: inherited, X-Team: one}
    steps:
      - {listen: {status: 204}, save: {to: url}}
      - http: {url: "${to}", headers: {X-Tag: [a, b]}, auth: {basic: "Aladdin:open sesame"}, body: "${'AP8=' | from_base64}"}
      - http: {url: "${to}", auth: {basic: {user: test, password: "123£"}}, multipart: {a: {file: logo.PNG}, b: {file: x.odd}}}
      - http: {url: "${to}", auth: {bearer: abc}, headers: {X-Team: []}}
      - expect:
          header_values('x-tag', received(to)[0].headers): [a, b]
          header_values('authorization', received(to)[0].headers): [Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==]
          received(to)[0].body | hex: 00ff
          received(to)[1].headers.authorization: Basic dGVzdDoxMjPCow==
          received(to)[1].body: {matches: "(?s)logo.PNG.*image/png.*x.odd.*application/octet-stream"}
          received(to)[2].headers.authorization: Bearer abc
          received(to)[2].headers['x-team']: {exists: false}
  failed_secrets:
    steps:
      - {listen: {status: 401, body: "no: pa55-w0rd-here"}, save: {to: url}}
      - http: {url: "${to}", auth: {basic: "me:pa55-w0rd-here"}, cookies: {sid: c00kie-value-1234567890}}
  failed_method: {steps: [{http: {method: "${env.API_TOKEN} x", url: "http://127.0.0.1:1"}}]}
  failed_method_sent:
    steps: [{listen: {status: 405}, save: {to: url}}, {http: {method: "${env.API_TOKEN}", url: "${to}"}}]
"#,
    );
    let project = project.file("logo.PNG", "p").file("x.odd", "o").env("API_TOKEN", "t0ken-in-lower-case");
    let outcome = project.run();
    outcome.ends_as_named().says("isn't an HTTP method").says("cookie: sid=");
    let written = format!("{}{}", outcome.text, project.everything_in("results")).to_lowercase();
    for secret in ["pa55-w0rd", "bwu6cge1ns13mhjklwhlcmu", "c00kie-value", "t0ken-in"] {
        assert!(!written.contains(secret), "{secret} in {}", outcome.text);
    }
}

#[test]
fn mistakes_in_a_request_s_keys_are_found_when_loading() {
    let project = Project::new(
        r#"
cases:
  a:
    steps:
      - http: {url: "http://x", version: 3, stream: {format: jsonl}}
      - http: {url: "http://x", auth: {basic: "a:b"}, headers: {authorization: x}}
      - http: {url: "http://x", auth: {digest: "a:b"}}
"#,
    );
    (project.run().exits(2).says("is 1.1 or 2, not `3`").says("ndjson").says("`digest`"))
        .says("both `auth` and the header `Authorization`");
}

#[test]
fn asking_for_http_2_never_passes_on_http_1() {
    let server = Server::start(|_| reply(200, &[], "old"));
    let project =
        Project::new("cases: {a: {steps: [{http: {url: '${env.URL}', version: 2}}]}}").env("URL", &server.url);
    project.run().exits(1).says("needs a server that speaks HTTP/2");
}

#[test]
fn lines_of_json_are_events() {
    let server = Server::start(|request| match &request.path[1..] {
        "whole" => reply(200, &[], "{\"n\":1}\r\n\n{\"n\":2}\n3"),
        "gzip" => reply(200, &["Content-Encoding: gzip"], gzip(b"{\"n\":1}\n{\"n\":2}\n")),
        "cut" => reply(200, &[], "{\"n\":1}\n{\"n\":"),
        "spoilt" => reply(200, &[], "{\"n\":1}\noops\n{\"n\":2}\n"),
        _ => reply(503, &[], "<h1>down</h1>\n"),
    });
    let cases = r#"
cases:
  passed_whole:
    steps:
      - http: {url: /whole, stream: {format: ndjson}}
        expect: {events | map(attribute='json') | list: [{n: 1}, {n: 2}, 3], "events[0].data": '{"n":1}'}
  passed_gzip: {steps: [{http: {url: /gzip, stream: {format: ndjson, until: event.json.n == 2}}, expect: {events: {length: 2}}}]}
  passed_before: {steps: [{http: {url: /spoilt, stream: {format: ndjson, until: event.json.n == 1}}, expect: {events: {length: 1}}}]}
  passed_status: {steps: [{http: {url: /down, stream: {format: ndjson}}, expect: {status: 503}}]}
  failed_after: {steps: [{http: {url: /spoilt, stream: {format: ndjson, until: event.json.n == 2}}}]}
  failed_cut: {steps: [{http: {url: /cut, stream: {format: ndjson}}}]}
  failed_never: {steps: [{http: {url: /whole, stream: {format: ndjson, until: event.json.n == 9}}}]}
  failed_no_events: {steps: [{http: {url: /down, stream: {format: ndjson}}, expect: {status: 503, events: []}}]}
"#;
    run(cases, &server).says("line 2 of the stream isn't JSON").says("the stream ended after 3 events");
}

#[test]
fn a_socks_proxy_from_the_environment_is_used() {
    fn take(stream: &mut TcpStream, count: usize) -> Vec<u8> {
        all(stream.take(count as u64))
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks5h://{}", listener.local_addr().unwrap());
    // It answers the request itself, with the name of the host that it was asked for.
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let methods = take(&mut stream, 2)[1];
        take(&mut stream, methods.into());
        stream.write_all(&[5, 0]).unwrap();
        let length = take(&mut stream, 5)[4];
        let host = take(&mut stream, length.into());
        take(&mut stream, 2);
        stream.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 80]).unwrap();
        read_request(&stream).unwrap();
        stream.write_all(&reply(200, &[], host)).unwrap();
    });
    let project =
        Project::new("cases: {a: {steps: [{http: 'GET http://shop.invalid/', expect: {body: shop.invalid}}]}}");
    project.env("ALL_PROXY", proxy).run().exits(0);
}
