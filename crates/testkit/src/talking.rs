//! A stand-in for a CLI that has a terminal interface, for the tests of attaching that need no real one.

use serde_json::Value;

use crate::Project;

/// Plays Codex. Its first turn waits in a tool, and any later one answers with the file `said`. Its interface adds each
/// line that is typed to that file, as a call of 100 tokens, until one says `bye`.
const SCRIPT: &str = r#"
records=$HOME/.codex/sessions/rollout-one.jsonl
call() {
    printf '{"type":"token_usage_record","payload":{"response_id":"%s","usage":{"input_tokens":100,"output_tokens":0}}}\n' \
        "$(wc -l < "$records")" >> "$records"
}
case $* in
sandbox*) ;;
resume*)
    test -t 0 && echo "a $TERM is open"
    while read -r line && [ "$line" != bye ]; do echo "$line" >> said; call; echo "heard $line"; done ;;
*'resume one'*)
    call
    echo '{"type":"thread.started","thread_id":"one"}'
    printf '{"type":"item.completed","item":{"type":"agent_message","text":"said: %s"}}\n' "$(cat said | xargs)"
    echo '{"type":"turn.completed"}' ;;
*)
    mkdir -p "${records%/*}"; echo '{"payload":{"session_id":"one"}}' > "$records"; call; : > said
    echo '{"type":"thread.started","thread_id":"one"}'
    echo '{"type":"item.started","item":{"type":"command_execution","id":"work","command":"sleep"}}'
    sleep 600 ;;
esac"#;

impl Project {
    /// Makes that stand-in the default crew.
    pub fn talking_crew(&self) {
        let program = Value::from(self.script("crew-talker", SCRIPT).to_string_lossy());
        self.config(&format!(
            "workflow.default_crew = 'talker'\n[crews.talker]\nprovider = 'codex'\ncommand = [{program}]"
        ));
    }
}
