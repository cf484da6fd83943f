//! How HTTP connections are kept, used again and given up.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::{Project, Server, read_request, reply};

/// Serves one connection at a time and keeps it open, as simple servers do. Logs `connection:path` for each request.
fn keep_alive(answer: fn(&str, &mut TcpStream) -> Option<()>) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let seen = log.clone();
    std::thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            while let Some(request) = read_request(&stream) {
                seen.lock().unwrap().push(format!("{number}:{}", request.path));
                if answer(&request.path, &mut stream).is_none() {
                    break;
                }
            }
        }
    });
    (url, log)
}

fn ok(stream: &mut TcpStream) -> Option<()> {
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").ok()
}

fn run(url: &str, cases: &str) {
    let project = Project::new(&format!("defaults: {{base_url: '{url}'}}\n{cases}"));
    project.assize(&["run", "-j1"]).ends_as_named();
}

#[test]
fn one_connection_serves_many_requests_and_is_closed_once_idle() {
    let (url, log) = keep_alive(|_, stream| ok(stream));
    // With a user in its URL, the last request takes another connection, which is only served once the first is closed.
    let other = url.replace("://", "://user@");
    let steps = format!("{{each: range(20), steps: [{{http: GET /a}}]}}, {{http: 'GET {other}/b'}}");
    run(&url, &format!("cases: {{passed: {{steps: [{steps}]}}}}"));
    let log = log.lock().unwrap();
    // A machine that stalls may rightly take a new one.
    assert!(log.len() == 21 && log[..20].windows(2).filter(|pair| pair[0] != pair[1]).count() < 5, "{log:?}");
}

#[test]
fn a_request_that_was_sent_is_never_repeated() {
    let (url, log) = keep_alive(|path, stream| if path == "/dies" { None } else { ok(stream) });
    let cases = "cases: {failed: {steps: [{http: GET /a}, {http: POST /dies}]}, passed: {steps: [{http: GET /b}]}}";
    run(&url, cases);
    assert_eq!(log.lock().unwrap().iter().filter(|line| line.ends_with("/dies")).count(), 1);
}

#[test]
fn an_answer_that_was_given_up_never_reaches_a_later_request() {
    let (url, _) = keep_alive(|path, stream| match path {
        "/stream" => {
            let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
            stream.write_all(format!("{head}9\r\ndata: 1\n\n\r\n").as_bytes()).ok()
        }
        "/silent" => Some(()),
        _ => ok(stream),
    });
    let cases = r#"
cases:
  passed_after_a_stream:
    steps: [{http: {url: /stream, stream: {until: event.data == '1'}}}, {http: GET /a, expect: {body: ok}}]
  failed_in_time: {steps: [{http: GET /silent, timeout: 50ms}]}
  passed_after_silence: {steps: [{http: GET /a, expect: {body: ok}}]}
"#;
    run(&url, cases);
}

#[test]
fn a_request_is_the_same_whether_or_not_a_proxy_is_configured() {
    let server = Server::start(|_| reply(200, &[], ""));
    let cases = r#"
cases:
  passed:
    steps:
      - http: GET ${env.URL}//a/%20b/é?q=[1]&r={x}#part
      - http: POST ${env.URL}
      - http: {method: PUT, url: "${env.URL}/x", body: ""}
      - http: {method: DELETE, url: "${env.URL}/x", json: [1], headers: {Accept: a/b, User-Agent: me, Host: other}}
  error_too_long: {steps: [{http: "GET ${env.URL}/${'a' * 70000}"}]}
"#;
    let project = Project::new(cases).env("URL", &server.url);
    project.run().ends_as_named();
    project.assize_with(&["run"], &[("http_proxy", &server.url), ("no_proxy", "127.0.0.1")]).ends_as_named();
    let requests: Vec<_> = server.requests().iter().map(|request| format!("{request:?}")).collect();
    assert_eq!(requests.len(), 8);
    assert_eq!(requests[..4], requests[4..]);
}

#[test]
fn a_length_and_cookies_are_sent_truly_or_not_at_all() {
    let server = Server::start(|request| match request.path.as_str() {
        "/login" => reply(303, &["Location: /me", "Set-Cookie: a=1", "Set-Cookie: name=José"], ""),
        _ => reply(200, &[], request.headers.get("cookie").cloned().unwrap_or_default()),
    });
    let cases = r#"
cases:
  passed:
    timeout: 5s
    steps: [{http: {url: /login, body: abc, headers: {Content-Length: "3"}, follow: true}, expect: {body: a=1; name=José}}]
  error: {steps: [{http: {url: /me, body: abc, headers: {Content-Length: "2"}}}]}
"#;
    run(&server.url, cases);
}
