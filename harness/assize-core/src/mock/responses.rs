//! The mock model's answers in OpenAI's Responses API.

use serde_json::{Value as Json, json};

use super::rules::Answer;
use super::{CREATED, Completion, named_event};

pub fn whole(completion: &Completion<'_>) -> Json {
    let Completion { id, model, request, usage, .. } = completion;
    let asked = |key: &str, default: Json| request.get(key).filter(|it| !it.is_null()).cloned().unwrap_or(default);
    json!({"id": format!("resp_{id}"), "object": "response", "created_at": CREATED, "status": "completed",
        "model": model, "error": null, "incomplete_details": null, "output": [item(completion, true)],
        "previous_response_id": request["previous_response_id"], "tools": asked("tools", json!([])),
        "tool_choice": asked("tool_choice", "auto".into()),
        "parallel_tool_calls": asked("parallel_tool_calls", true.into()),
        "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0}}})
}

/// Each as it is written to the stream.
pub fn events(completion: &Completion<'_>) -> Vec<String> {
    let (whole, pieces) = (whole(completion), completion.pieces());
    let (done, all) = (&whole["output"][0], pieces.concat());
    let mut begun = whole.clone();
    (begun["status"], begun["output"], begun["usage"]) = ("in_progress".into(), json!([]), Json::Null);
    let of_item = |kind: &str, mut event: Json| {
        event["type"] = format!("response.{kind}").into();
        (event["item_id"], event["output_index"]) = (done["id"].clone(), 0.into());
        event
    };
    let mut events = vec![
        json!({"type": "response.created", "response": begun}),
        json!({"type": "response.in_progress", "response": begun}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item(completion, false)}),
    ];
    match &completion.answer {
        Answer::Text(_) => {
            events.push(of_item("content_part.added", json!({"content_index": 0, "part": part("")})));
            for piece in pieces {
                events.push(of_item("output_text.delta", json!({"content_index": 0, "delta": piece, "logprobs": []})));
            }
            events.push(of_item("output_text.done", json!({"content_index": 0, "text": all, "logprobs": []})));
            events.push(of_item("content_part.done", json!({"content_index": 0, "part": part(&all)})));
        }
        Answer::Call(call) => {
            for piece in pieces {
                events.push(of_item("function_call_arguments.delta", json!({"delta": piece})));
            }
            events.push(of_item("function_call_arguments.done", json!({"name": call.name, "arguments": all})));
        }
    }
    events.push(json!({"type": "response.output_item.done", "output_index": 0, "item": done}));
    events.push(json!({"type": "response.completed", "response": whole}));
    let numbered = |(number, mut event): (usize, Json)| {
        event["sequence_number"] = number.into();
        named_event(&event)
    };
    events.into_iter().enumerate().map(numbered).collect()
}

/// The one item of the output, as it begins or as it ends.
fn item(completion: &Completion<'_>, is_done: bool) -> Json {
    let (id, status) = (&completion.id, if is_done { "completed" } else { "in_progress" });
    match &completion.answer {
        Answer::Text(text) => json!({"type": "message", "id": format!("msg_{id}"), "status": status,
            "role": "assistant", "content": Vec::from_iter(is_done.then(|| part(text)))}),
        Answer::Call(call) => json!({"type": "function_call", "id": format!("fc_{id}"), "status": status,
            "call_id": format!("call_{id}"), "name": call.name,
            "arguments": if is_done { completion.pieces().concat() } else { String::new() }}),
    }
}

fn part(text: &str) -> Json {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}
