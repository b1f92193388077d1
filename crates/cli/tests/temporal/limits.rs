//! Runs that are larger than one history or one payload may be.

use rondo_testkit::{Cluster, step};
use serde_json::Value;

use crate::{HOST_TIMEOUT_SECONDS, cluster, detach, lines, project, release, script, sh, wait_for};

#[test]
fn a_step_output_of_ten_megabytes_goes_by_reference() {
    let project = project();
    project.crew(
        "wordy",
        &script(
            &project,
            r#"printf '{"schemaVersion":1,"status":"success","result":{"text":"'
        head -c 10000000 /dev/zero | tr '\0' x; printf '"}}'"#,
        ),
    );
    let cluster = cluster(project, 2);
    cluster.job(
        "job",
        &format!(
            "
steps:
  - {{id: write, spec: {{type: agent_loop}}}}
  - {{id: count, default_input: {{text: '{{{{ steps.write.output.text }}}}'}}, {}}}",
            sh(&cluster, r#"grep -o 'xx*' "$RONDO_INPUT" | wc -c"#)
        ),
    );
    let run = cluster.json(&["run", "job"]);
    assert_eq!(step(&run, "write")["output"]["text"].as_str().unwrap().len(), 10_000_000);
    assert!(run["output"]["stdout"].as_str().unwrap().trim().parse::<u32>().unwrap() > 10_000_000);
    let history = cluster.workflow(&["show", "--workflow-id", &format!("rondo-{}", run["id"].as_str().unwrap())]);
    assert!(history.json().to_string().len() < 50_000);
}

#[test]
fn a_fan_out_continues_as_new_beside_a_step_that_goes_on() {
    // A quarter of Temporal's default. Each item is at least three events, so these alone are more than the longest history.
    a_fan_out_continues_as_new(1000, &["limit.historyCount.suggestContinueAsNew=1024"], 2560);
}

#[test]
#[ignore = "takes minutes: scripts/test-temporal --ignored"]
fn a_fan_out_of_ten_thousand_does_too_under_temporals_own_limits() {
    a_fan_out_continues_as_new(10_000, &[], 10_240);
}

fn a_fan_out_continues_as_new(items: u32, temporal_settings: &'static [&'static str], longest_history: u32) {
    let mut cluster = Cluster::start_with(project(), HOST_TIMEOUT_SECONDS, temporal_settings);
    (0..2).for_each(|_| _ = cluster.add_worker(32));
    cluster.job(
        "job",
        &format!(
            "
steps:
  - id: both
    parallel:
      join: {{mode: all}}
      branches:
        - {{id: long, {}}}
        - id: each
          fan_in: {{join: {{mode: all}}}}
          fan_out:
            items: '{{{{ range({items}) | list }}}}'
            max_workers: 64
            worker: {{id: nap, target: 'activity:sleep', default_input: {{seconds: 0}}}}
output: '{{{{ steps.each.output | length }}}}'",
            sh(&cluster, "hold long")
        ),
    );
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "long");
    let database = rusqlite::Connection::open(cluster.home().join("store/rondo.db")).unwrap();
    let done =
        || database.query_row("SELECT count(*) FROM steps WHERE status = 'completed'", [], |row| row.get::<_, u32>(0));
    // Each thousand has a test's whole patience.
    for thousands in 1..=items / 1000 {
        rondo_testkit::wait_until("items end", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            done().unwrap() >= thousands * 1000
        });
    }
    release(&cluster, "long");
    let run = cluster.json(&["resume", &id]);
    assert_eq!((&run["output"], lines(&cluster, "long").len()), (&Value::from(items), 1));
    let executions = cluster.workflow(&["list"]).json();
    let executions = executions.as_array().unwrap();
    assert!(executions.len() > 2, "{executions:?}");
    let length = |execution: &Value| execution["historyLength"].as_str().map_or(0, |length| length.parse().unwrap());
    assert!(executions.iter().map(length).max() < Some(longest_history));
}
