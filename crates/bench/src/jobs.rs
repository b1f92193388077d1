//! The steps that the benchmarks run.

use serde_json::{Value, json};

pub fn no_op(id: &str) -> Value {
    json!({ "id": id, "target": "activity:sleep", "default_input": { "seconds": 0 } })
}

pub fn shell(id: &str, config: Value) -> Value {
    json!({ "id": id, "spec": { "type": "deterministic", "action": "local_shell", "config": config } })
}

pub fn sequence(count: u32) -> Vec<Value> {
    (0..count).map(|n| no_op(&format!("step{n}"))).collect()
}

pub fn fan_out(count: u32) -> Vec<Value> {
    let fan_out = json!({ "items": Vec::from_iter(0..count), "max_workers": 8, "worker": no_op("worker") });
    vec![json!({ "id": "all", "fan_out": fan_out, "fan_in": { "join": { "mode": "all" } } })]
}

pub fn passes(count: u32) -> Vec<Value> {
    vec![json!({ "id": "again", "loop": { "max_iterations": count, "steps": [no_op("pass")] } })]
}
