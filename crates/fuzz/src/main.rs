//! Hands libFuzzer's inputs to the target that `RONDO_FUZZ_TARGET` names.
//!
//! The targets lie beside the parsers, in modules called `fuzz`, where the ordinary tests use them too.

#![no_main]

use std::sync::LazyLock;

use rondo_spec::vocabulary::Vocabulary;

/// The actions that a fuzzed definition may name.
static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| Vocabulary {
    actions: rondo_exec::actions::all().iter().map(|action| action.info).collect(),
    tools: Vec::new(),
});

/// The function that gets each input.
static TARGET: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("RONDO_FUZZ_TARGET").as_deref() {
    Ok("condition") => rondo_spec::expr::fuzz::condition,
    Ok("template") => rondo_spec::expr::fuzz::template,
    Ok("definition") => |text| rondo_spec::catalog::fuzz::definition(text, &VOCABULARY),
    Ok("plan") => |text| _ = rondo_exec::fuzz::plan(text),
    Ok("check") => rondo_exec::fuzz::check,
    Ok("stream") => rondo_agents::fuzz::stream,
    Ok("answer") => rondo_agents::fuzz::answer,
    Ok("proxy") => rondo_sandbox::network::fuzz::proxy,
    Ok("settings") => rondo_sandbox::home::fuzz::settings,
    Ok("dotenv") => rondo_sandbox::fuzz::dotenv,
    Ok("forge") => rondo_git::forge::fuzz::forge,
    Ok("diff") => rondo_dashboard::fuzz::diff,
    Ok("ansi") => rondo_dashboard::fuzz::ansi,
    other => panic!("no such target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(&String::from_utf8_lossy(bytes)));
