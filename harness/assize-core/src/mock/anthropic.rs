//! The mock model's answers in Anthropic's Messages API.

use hyper::StatusCode;
use serde_json::{Value as Json, json};

use super::rules::Answer;
use super::{Completion, named_event};

pub fn whole(completion: &Completion<'_>) -> Json {
    let (block, stop_reason) = match &completion.answer {
        Answer::Text(text) => (json!({"type": "text", "text": text}), "end_turn"),
        Answer::Call(call) => {
            let id = format!("toolu_{}", completion.id);
            (json!({"type": "tool_use", "id": id, "name": call.name, "input": call.arguments}), "tool_use")
        }
    };
    json!({"id": format!("msg_{}", completion.id), "type": "message", "role": "assistant",
        "model": completion.model, "content": [block], "stop_reason": stop_reason, "stop_sequence": null,
        "usage": completion.usage})
}

/// Each as it is written to the stream.
pub fn events(completion: &Completion<'_>) -> Vec<String> {
    let mut message = whole(completion);
    let (mut block, stop_reason) = (message["content"][0].take(), message["stop_reason"].take());
    (message["content"], message["usage"]["output_tokens"]) = (json!([]), 0.into());
    let (kind, field) = match completion.answer {
        Answer::Text(_) => {
            block["text"] = "".into();
            ("text_delta", "text")
        }
        Answer::Call(_) => {
            block["input"] = json!({});
            ("input_json_delta", "partial_json")
        }
    };
    let opening = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    let delta = |piece| json!({"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: piece}});
    let closing = [
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": null},
            "usage": {"output_tokens": completion.usage.output_tokens}}),
        json!({"type": "message_stop"}),
    ];
    let events = opening.into_iter().chain(completion.pieces().into_iter().map(delta)).chain(closing);
    events.map(|event| named_event(&event)).collect()
}

pub fn error(status: StatusCode, message: &str) -> Json {
    let kind = match status {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        StatusCode::INTERNAL_SERVER_ERROR => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message}})
}
