//! Children that each land their caller's folder.

use rondo_testkit::wait_until;

use super::{LAND, call, has_landed, with_steps};

#[test]
fn a_child_that_fails_in_its_callers_folder_leaves_nothing_for_the_next_to_land() {
    let guard =
        "id: guard, target: 'activity:pipeline_success_guard', default_input: {result: '{{ steps.call.output }}'}";
    let show = "id: show, run: 'true', default_input: {said: '{{ steps.call.output.status }}'}";
    let passes = |job| format!("id: all, loop: {{max_iterations: 2, steps: [{{{}}}, {{{show}}}]}}", call(job));
    let items = format!(
        "id: all, fan_in: {{join: {{mode: all}}}}, \
         fan_out: {{items: [a, b], max_workers: 1, worker: {{id: item, steps: [{{{}}}, {{{show}}}]}}}}",
        call("lands")
    );
    let again = call("lands").replace("id: call", "id: again");
    let until_it_lands =
        passes("lands").replace("loop: {", r#"loop: {break_when: '{{ steps.call.output.status == "succeeded" }}', "#);
    let cases: [(&[&str], _, _); 7] = [
        (&[&passes("shows_lands")], 0, false),
        (&[&passes("lands")], 1, false),
        (&[&passes(r#"'{{ "lands" }}'"#)], 1, false),
        (&[&passes("calls_lands")], 0, false),
        (&[&items], 1, false),
        (&[&call("lands"), &again, guard], 1, false),
        (&[&until_it_lands], 0, true),
    ];
    for (steps, code, lands) in cases {
        let project = with_steps(steps);
        let fails_once = r#"{id: test, run: 'test -e "$HOME/tried" || ! touch "$HOME/tried"'}"#;
        project.commit(".orbit/resources/lands.yaml", &format!("steps: [{fails_once}, {{{LAND}}}]"));
        project.commit(".orbit/resources/calls_lands.yaml", &format!("steps: [{{{}}}]", call("lands")));
        project.commit(".orbit/resources/shows_lands.yaml", &format!("steps: [{{{}}}, {{{show}}}]", call("lands")));
        let ran = project.rondo(&["run", "job"]).exits(code);
        assert_eq!(has_landed(&project), lands, "{steps:?}");
        if code == 1 {
            ran.tells("has left in the same folder");
        }
    }
}

#[test]
fn nor_does_one_that_was_started_beside_it_and_both_can_be_resumed() {
    for limit in [1, 2] {
        let items = format!(
            "id: all, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [a, b], worker: {{id: item, steps: \
            [{{{}}}, {{id: show, run: 'true', default_input: {{said: '{{{{ steps.call.output }}}}'}}}}]}}}}",
            call("lands")
        );
        let project = with_steps(&[&items]);
        // The first fails only once the second has been created.
        let test = format!(
            r#"{{id: test, run: 'if mkdir "$HOME/first"; then {}; exit 1; fi; date +%N >> work'}}"#,
            until("go")
        );
        project
            .commit(".orbit/resources/lands.yaml", &format!("max_active_runs: {limit}\nsteps: [{test}, {{{LAND}}}]"));
        let running = project.spawn(&["run", "job"]);
        wait_until("the first is at work", || project.user_home().join("first").exists());
        let top = project.json(&["runs", "--job", "job"])[0]["id"].as_str().unwrap().to_owned();
        wait_until("the second is settled", || {
            let run = project.show(&top);
            run["children"].as_array().unwrap().len() == 2 || run["steps"].to_string().contains("in the same folder")
        });
        std::fs::write(project.user_home().join("go"), "").unwrap();
        running.wait();
        assert!(!has_landed(&project), "{limit}");

        let mut children = project.show(&top)["children"].as_array().unwrap().clone();
        children.sort_by_key(|child| child["error"].to_string().contains("in the same folder"));
        for child in children {
            project.rondo(&["resume", child["id"].as_str().unwrap()]).exits(0);
        }
        assert!(has_landed(&project), "{limit}");
    }
}

#[test]
fn children_that_queue_for_their_callers_folder_each_land_it() {
    let items = format!(
        "id: all, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [a, b, c], worker: {{{}}}}}",
        call("lands")
    );
    let project = with_steps(&[&items]);
    project.commit(".orbit/resources/lands.yaml", &format!("steps: [{{id: add, run: 'echo x >> work'}}, {{{LAND}}}]"));
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(project.git(&["show", "main:work"]), "x\nx\nx");
}

#[test]
fn a_child_that_has_begun_later_and_failed_stops_the_landing_too() {
    let spoils = call("spoils").replace("id: call", "id: spoil");
    let tell = r#"id: tell, run: 'touch "$HOME/failed"', default_input: {said: '{{ steps.spoil.output }}'}"#;
    let later = format!("{{id: later, steps: [{{id: wait, run: '{}'}}, {{{spoils}}}, {{{tell}}}]}}", until("begun"));
    let both = format!("id: both, parallel: {{join: {{mode: all}}, branches: [{later}, {{{}}}]}}", call("lands"));
    for first in ["run: 'true'", "when: 'false', target: 'activity:worktree_setup'"] {
        let project = with_steps(&[&both]);
        let waits = format!(r#"{{id: wait, run: 'touch "$HOME/begun"; {}'}}"#, until("failed"));
        project.commit(".orbit/resources/lands.yaml", &format!("steps: [{{id: first, {first}}}, {waits}, {{{LAND}}}]"));
        project.commit(".orbit/resources/spoils.yaml", "steps: [{id: spoil, run: 'touch half; false'}]");
        project.rondo(&["run", "job"]).exits(1).tells("has left in the same folder; `rondo resume");
        assert!(!has_landed(&project), "{first}");
    }
}

/// A command that waits for a file in the user's home.
fn until(file: &str) -> String {
    format!(r#"until test -e "$HOME/{file}"; do sleep 0.05; done"#)
}
