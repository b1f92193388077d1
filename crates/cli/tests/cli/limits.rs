//! Input at and far past each limit, with the binary's memory and processor time capped.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use rondo_testkit::{ModelServer, Project, Ran, Reply, Running};
use serde_json::{Value, json};

use crate::project;

const MIB: usize = 1 << 20;
/// Many times what an unoptimised build needs, and far less than runaway input would take. macOS caps no memory.
const CAPS: &str = "ulimit -t 60; ulimit -d 1048576 2>/dev/null";
const NOTHING: &str = "{id: nothing, target: 'activity:sleep', when: false}";

/// Runs a shell script that calls `rondo`.
fn capped(project: &Project, script: &str) -> Ran {
    let plain = project.command(&[]);
    let environment = plain.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{CAPS}\n{script}")]).current_dir(project.path()).env_clear().envs(environment);
    Running::start(&mut shell).wait()
}

/// A job on one line.
fn job(spec: &str) -> String {
    format!("{{schemaVersion: 2, kind: Job, metadata: {{name: job}}, spec: {{state: enabled, {spec}}}}}\n")
}

fn run(project: &Project, spec: &str) -> Ran {
    project.write("job.yaml", &job(spec));
    capped(project, "rondo run job.yaml")
}

fn render(project: &Project, template: &str) -> Ran {
    let input = format!("default_input: {{text: {}}}", "x".repeat(100_000));
    run(project, &format!("{input}, steps: [{NOTHING}], output: {}", Value::from(template)))
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// 2 GiB that take no room on disk.
fn sparse(project: &Project, name: &str) {
    project.write(name, "");
    File::create(project.path().join(name)).unwrap().set_len(2 << 30).unwrap();
}

#[test]
fn a_definition_file_may_be_8_mib() {
    let (project, text) = (project(), job(&format!("steps: [{NOTHING}]")));
    let padded = |size: usize| format!("{text}{}", "#".repeat(size - text.len()));
    project.write("job.yaml", &padded(8 * MIB));
    capped(&project, "rondo run job.yaml").exits(0);
    project.write("job.yaml", &padded(8 * MIB + 1));
    capped(&project, "rondo run job.yaml").exits(2).tells("limit of 8 MiB");
}

#[test]
fn a_huge_or_endless_file_is_refused_wherever_it_lies() {
    let project = project();
    for name in [".orbit/resources/a.yaml", ".orbit/routines/a.yaml", ".orbit/tests/a.yaml", ".orbit/config.toml"] {
        let place = project.path().join(name);
        sparse(&project, name);
        capped(&project, "rondo check").exits(2).tells(name).tells("limit of 8 MiB");
        fs::remove_file(&place).unwrap();
        symlink("/dev/zero", &place).unwrap();
        capped(&project, "rondo check").exits(2).tells(name).tells("not a regular file");
        capped(&project, &format!("rm {name}; mkfifo {name}; rondo check")).exits(2).tells("not a regular file");
        fs::remove_file(&place).unwrap();
    }
    for script in ["rondo run /dev/zero", "rondo check /dev/zero", "mkfifo pipe; rondo run ./pipe"] {
        capped(&project, script).exits(2).tells("not a regular file");
    }
}

#[test]
fn a_file_may_hold_1000_documents() {
    let project = project();
    let document = |n| job(&format!("steps: [{NOTHING}]")).replace("name: job", &format!("name: job{n}")) + "---\n";
    project.write("jobs.yaml", &(0..1000).map(document).collect::<String>());
    capped(&project, "rondo check jobs.yaml").exits(0).prints("1,000 definitions");
    project.write("jobs.yaml", &"--- a\n".repeat(MIB));
    capped(&project, "rondo check jobs.yaml").exits(2).tells("limit of 1,000 documents");
}

#[test]
fn json_input_may_be_64_mib_and_64_deep() {
    let project = project();
    project.write("job.yaml", &job(&format!("steps: [{NOTHING}], output: '{{{{ input.a | length }}}}'")));
    let given = |text: String| {
        project.write("input.json", &text);
        capped(&project, "cat input.json | rondo run job.yaml --input-json @/dev/stdin")
    };
    let sized = |size: usize| format!(r#"{{"a":"{}"}}"#, "x".repeat(size - 8));
    given(sized(64 * MIB)).exits(0).prints("67108856");
    given(sized(64 * MIB + 1)).exits(2).tells("limit of 64 MiB");
    given(format!(r#"{{"a":{}}}"#, nested(63))).exits(0);
    for depth in [64, 100_000] {
        given(format!(r#"{{"a":{}}}"#, nested(depth))).exits(2).tells("limit of 64 levels");
    }
    sparse(&project, "huge.json");
    for script in [
        "rondo run job.yaml --input-json @huge.json",
        "rondo run job.yaml --input-json @/dev/zero",
        "yes | rondo run job.yaml --input-json @/dev/stdin",
        "rondo answer last --answers @/dev/zero",
    ] {
        capped(&project, script).exits(2).tells("limit of 64 MiB");
    }
}

#[test]
fn a_typed_input_value_may_be_64_deep() {
    let project = project();
    project.write("job.yaml", &job(&format!("default_input: {{a: []}}, steps: [{NOTHING}]")));
    let given = |depth| project.rondo(&["run", "job.yaml", "--input", &format!("a={}", nested(depth))]);
    given(64).exits(0);
    for depth in [65, 127, 10_000] {
        given(depth).exits(2).tells("input `a` is nested past the limit of 64 levels");
    }
    assert_eq!(project.show("last")["input"]["a"].to_string(), nested(64));
}

#[test]
fn what_a_program_or_an_agent_gives_may_be_64_deep() {
    let project = project();
    project.crew("deep", r#"reply "$(cat deep.json)""#);
    let shell = "{type: deterministic, action: local_shell, config: {script: cat deep.json, parse: json}}";
    for spec in [shell, "{type: agent_loop}"] {
        let gives = |depth| {
            project.write("deep.json", &nested(depth));
            run(&project, &format!("steps: [{{id: a, spec: {spec}}}]"))
        };
        gives(64).exits(0);
        assert_eq!(project.show("last")["status"], "completed");
        for depth in [65, 126, 127, 10_000] {
            gives(depth).exits(1).tells("limit of 64 levels");
            assert_eq!(project.show("last")["status"], "failed");
        }
    }
}

#[test]
fn a_tools_arguments_may_be_64_deep() {
    let call = "{type: deterministic, action: orbit_tool_call, config: {tool_name: orbit.task.add}}";
    let step = format!("{{id: a, spec: {call}, default_input: {{args: {{title: A, tags: {}}}}}}}", nested(64));
    run(&project(), &format!("steps: [{step}]")).exits(1).tells("`orbit.task.add` is nested past the limit of 64");
}

#[test]
fn a_request_body_may_be_8_mib_and_64_deep() {
    let project = project();
    let server = project.serve();
    let send = |body: String| server.with("Expect", "100-continue").send("PATCH", "users/me", Some(&body));
    send("{}".to_owned() + &" ".repeat(8 * MIB - 2)).is(200);
    assert!(send(" ".repeat(8 * MIB + 1)).fails(413, "request_too_large").to_string().contains("limit of 8 MiB"));
    assert!(send(nested(100_000)).is(422).to_string().contains("limit of 64 levels"));
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_request_body_is_cut_off() {
    use std::io::Write;

    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let project = project();
    let server = project.serve();
    for (resource, most) in [(Resource::Data, 1 << 30), (Resource::Cpu, 60)] {
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        prlimit(Pid::from_raw(server.process.pid() as i32), resource, limit).unwrap();
    }
    let (address, token) = (server.url.trim_start_matches("http://"), project.token(&["--user", "bob"]));
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    let headers = format!("Host: {address}\r\nAuthorization: Bearer {token}\r\nTransfer-Encoding: chunked");
    write!(stream, "PATCH /api/v1/users/me HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let chunk = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB));
    let sent = (0..2048).take_while(|_| stream.write_all(chunk.as_bytes()).is_ok()).count();
    assert!((8..100).contains(&sent), "the server took {sent} MiB");
    server.get("users/me").is(200);
}

#[test]
fn steps_may_be_nested_32_deep() {
    let project = project();
    let blocks = |depth: usize| {
        let open = |level| format!("{{id: p{level}, parallel: {{join: {{mode: all}}, branches: [");
        let step = "{id: a, target: 'activity:sleep', default_input: {seconds: 0}}";
        format!("steps: [{}{step}{}]", (0..depth).map(open).collect::<String>(), "]}}".repeat(depth))
    };
    run(&project, &blocks(32)).exits(0);
    run(&project, &blocks(33)).exits(2).tells("limit of 32 deep");
    run(&project, &blocks(100_000)).exits(2).tells("32 of steps");
}

#[test]
fn runaway_aliases_and_nesting_are_refused() {
    let project = project();
    let aliases = |levels: usize| {
        let level = |n: usize| format!("a{n}: &a{n} [{}]", vec![format!("*a{}", n - 1); 10].join(", "));
        let levels: Vec<_> = (1..=levels).map(level).collect();
        format!("default_input: {{a0: &a0 x, {}}}, steps: [{NOTHING}]", levels.join(", "))
    };
    run(&project, &aliases(5)).exits(0);
    run(&project, &aliases(30)).exits(2).tells("limit of 32 MiB");
    let input = |depth| format!("default_input: {{a: {}}}, steps: [{NOTHING}]", nested(depth));
    run(&project, &input(109)).exits(0);
    for depth in [110, 100_000] {
        run(&project, &input(depth)).exits(2).tells("limit is 112 levels");
    }
    project.write(".orbit/config.toml", &format!("a = {}", nested(100_000)));
    capped(&project, "rondo check").exits(2).tells("config.toml:1");
}

#[test]
fn a_fan_out_may_have_100_000_items() {
    let project = project();
    // The first worker fails, which spares the test the others.
    let worker = "{id: work, target: 'activity:sleep', default_input: {seconds: '{{ item.reached }}'}}";
    let fan_out = |items: &str| {
        let block = format!("fan_out: {{items: \"{items}\", max_workers: 1, worker: {worker}}}");
        run(&project, &format!("steps: [{{id: each, {block}, fan_in: {{join: {{mode: all}}}}}}]")).exits(1)
    };
    fan_out("{{ range(100000) }}").tells("`item.reached` is missing");
    for items in ["{{ [0] * 100001 }}", "{{ 'x ' * 10**7 }}", "[{{ '0,' * 10**6 }}0]", "{{ range(10**9) }}"] {
        fan_out(items).tells("limit of 100,000");
    }
}

#[test]
fn a_few_words_of_template_cannot_take_the_machine() {
    let project = project();
    render(&project, "{{ range(100000) | reverse | sort | unique | map('string') | join | length }}").prints("488890");
    for template in [
        "{{ 'x' * 10**12 }}",
        "{{ [0] * 10**8 == [0] * 10**8 }}",
        "{{ ('x ' * 4 * 10**7) | split }}",
        "{{ ([input] * 10**6) | tojson }}",
        "{{ [input] * 10**6 }}",
        "{{ [input.text] * 10**6 }}",
        "{{ input.text | replace('x', input.text) }}",
        "{{ '%2000000000s' | format('x') }}",
        &"{{ input.text }}".repeat(20_000),
    ] {
        render(&project, template).exits(1).tells("limit of 256 MiB");
    }
    render(&project, "{{ input[[[0] * 10**8] * 10**8] }}").exits(1).tells("a key must be text or a number");
    render(&project, &"{{1}}".repeat(100_000)).exits(0);
    render(&project, &"{{a}}".repeat(100_000)).exits(2).tells("the rest are not shown");
    render(&project, &format!("{{{{ {} }}}}", nested(100_000))).exits(2).tells("brackets 16 deep");
}

#[test]
fn a_loop_cannot_nest_its_result_until_it_is_unreadable() {
    let project = project();
    let last = "'{{ steps.echo.output.json | default(0) }}'";
    let wrap = format!("default_input: {{a: {}{last}{}}}", "[".repeat(60), "]".repeat(60));
    let echo = "{type: deterministic, action: local_shell, config: {script: 'echo \"$INPUT_A\"', parse: json}}";
    let repeat = format!("{{max_iterations: 40, steps: [{{id: echo, {wrap}, spec: {echo}}}]}}");
    run(&project, &format!("steps: [{{id: again, loop: {repeat}}}]")).exits(1).tells("limit of 112 levels");
    assert_eq!(project.show("last")["status"], "failed");
}

#[test]
fn a_plan_may_have_1000_operations_16_mib_and_64_levels() {
    let answer = |plan: Value| {
        let (project, server) = (project(), ModelServer::start(move |_| Reply::json(plan.clone())));
        project
            .config(&format!("user.model_id = 'm'\nmodels.m = {{api = 'openai', base_url = '{}/v1'}}", server.url()));
        capped(&project, "rondo run direct --input prompt=Write")
    };
    let create = |content: &str| json!({"operation": "create", "path": "a", "content": content});
    let operations = |count: usize| {
        let replace = json!({"operation": "replace", "path": "a", "content": "last"});
        json!({"operations": ([vec![create("first")], vec![replace; count - 1]].concat())})
    };
    let sized = |size: usize| {
        let plan = |content: &str| json!({"operations": [create(content)]});
        plan(&"x".repeat(size - plan("").to_string().len()))
    };
    answer(operations(1000)).exits(0);
    answer(operations(1001)).exits(1).tells("the limit is 1,000");
    answer(sized(16 * MIB)).exits(0);
    answer(sized(16 * MIB + 1)).exits(1).tells("limit of 16 MiB");
    for depth in [64, 200] {
        let deep = (0..depth).fold(json!(0), |inner, _| json!([inner]));
        answer(json!({"operations": [create("a")], "notes": deep})).exits(1).tells("limit of 64 levels");
    }
}
