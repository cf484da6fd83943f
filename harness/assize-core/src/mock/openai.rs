//! The mock model's answers in OpenAI's chat completions.

use hyper::StatusCode;
use serde_json::{Value as Json, json};

use super::rules::Answer;
use super::{CREATED, Completion};

pub fn whole(completion: &Completion<'_>) -> Json {
    let choice = json!({"index": 0, "message": message(completion, &completion.pieces().concat()),
        "finish_reason": finish_reason(completion)});
    json!({"id": format!("chatcmpl-{}", completion.id), "object": "chat.completion", "created": CREATED,
        "model": completion.model, "choices": [choice], "usage": usage(completion)})
}

/// Each as it is written to the stream.
pub fn events(completion: &Completion<'_>) -> Vec<String> {
    let (id, model) = (&completion.id, json!(completion.model));
    let head = format!(r#""id":"chatcmpl-{id}","object":"chat.completion.chunk","created":{CREATED},"model":{model}"#);
    let chunk = |delta: Json, reason: Json| {
        format!("data: {{{head},\"choices\":[{{\"index\":0,\"delta\":{delta},\"finish_reason\":{reason}}}]}}\n\n")
    };
    let mut opening = message(completion, "");
    if let Some(call) = opening.pointer_mut("/tool_calls/0") {
        call["index"] = 0.into();
    }
    let deltas = completion.pieces().into_iter().map(|piece| match completion.answer {
        Answer::Text(_) => json!({"content": piece}),
        Answer::Call(_) => json!({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}),
    });
    let mut events: Vec<_> = [opening].into_iter().chain(deltas).map(|delta| chunk(delta, Json::Null)).collect();
    events.push(chunk(json!({}), finish_reason(completion).into()));
    if completion.request["stream_options"]["include_usage"] == true {
        events.push(format!("data: {{{head},\"choices\":[],\"usage\":{}}}\n\n", usage(completion)));
    }
    events.push("data: [DONE]\n\n".into());
    events
}

pub fn error(status: StatusCode, message: &str) -> Json {
    let kind = match status {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        StatusCode::INTERNAL_SERVER_ERROR => "server_error",
        _ => "invalid_request_error",
    };
    json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
}

/// `content` is the text, or the call's arguments.
fn message(completion: &Completion<'_>, content: &str) -> Json {
    match &completion.answer {
        Answer::Text(_) => json!({"role": "assistant", "content": content}),
        Answer::Call(call) => json!({"role": "assistant", "content": null, "tool_calls": [
            {"id": format!("call_{}", completion.id), "type": "function",
                "function": {"name": call.name, "arguments": content}},
        ]}),
    }
}

fn finish_reason(completion: &Completion<'_>) -> &'static str {
    if matches!(completion.answer, Answer::Call(_)) { "tool_calls" } else { "stop" }
}

fn usage(Completion { usage, .. }: &Completion<'_>) -> Json {
    json!({"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens})
}
