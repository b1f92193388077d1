//! What each role may do, and in which workspaces.

use std::slice;

use rondo_spec::task::NewTask;

use super::{ASKS, World, approve, new_run};
use crate::access::{self, Role};
use crate::runs::{self, Resume, Sweep};
use crate::{Error, ErrorCode, ErrorKind, Result, RunFilter, RunStatus, Subject, definitions, schedule, tasks};

fn code<T>(result: Result<T>) -> Option<ErrorCode> {
    result.err()?.particulars?.code
}

#[test]
fn a_viewer_reads_an_approver_decides_and_only_an_operator_starts_or_stops_work() {
    let world = World::new();
    world.job("asks", ASKS);
    let run = world.run("asks");
    let [viewer, approver] = [Role::Viewer, Role::Approver].map(|role| world.holder(role, &[]));
    let refused = Some(ErrorCode::InsufficientRole);

    assert_eq!(runs::questions(&viewer, &run).unwrap().len(), 1);
    assert_eq!(code(approve(&viewer, &run)), refused);
    assert_eq!(code(runs::create(&approver, &world.workspace, &new_run("asks"))), refused);
    assert_eq!(code(runs::cancel(&approver, &run)), refused);
    assert_eq!(code(runs::resume(&approver, &run, Resume::default())), refused);
    assert_eq!(code(tasks::add(&approver, &world.workspace, NewTask::default(), None)), refused);
    assert_eq!(code(runs::get(&world.holder(Role::Worker, &[]), &run.id)), refused);

    let run = approve(&approver, &run).unwrap();
    assert_eq!(run.status, RunStatus::Completed);
    assert_eq!(runs::view(&viewer, &run).unwrap().steps[0].output["decided_by"], "grace");
}

#[test]
fn a_limited_token_learns_nothing_of_other_workspaces() {
    let world = World::new();
    world.job("asks", ASKS);
    let other = world.other_workspace();
    let (own, foreign) = (world.run("asks"), world.run_in(&other, "asks"));
    let limited = world.holder(Role::Operator, slice::from_ref(&world.workspace));

    let listed = runs::list(&limited, &RunFilter::default()).unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|run| &run.id)), [&own.id]);
    assert_eq!(runs::count(&limited, &RunFilter::default()).unwrap(), 1);
    assert_eq!(access::workspaces(&limited).unwrap().len(), 1);
    for found in [runs::get(&limited, &foreign.id), runs::find(&limited, &world.workspace, &foreign.id)] {
        assert!(matches!(found, Err(Error { kind: ErrorKind::NotFound(Subject::Run), .. })));
    }

    let denied = Some(ErrorCode::WorkspaceAccessDenied);
    assert_eq!(code(runs::view(&limited, &foreign)), denied);
    assert_eq!(code(approve(&limited, &foreign)), denied);
    assert_eq!(code(runs::audit_trail(&limited, &world.workspace, Some(&foreign), None)), denied);
    assert_eq!(code(definitions::catalog(&limited, &other, &[])), denied);
    assert_eq!(code(runs::gc(&limited, Sweep::default())), denied);
    assert_eq!(code(schedule::tick(&limited, world.runtime().timestamp(), true)), denied);
    assert_eq!(code(access::create_token(&limited, "more", Role::Operator, &[])), denied);
}

#[test]
fn a_list_across_some_workspaces_is_paged_as_one() {
    let world = World::new();
    world.job("asks", ASKS);
    let both = [world.workspace.clone(), world.other_workspace()];
    let ids: Vec<_> = (0..5).map(|n| world.run_in(&both[n % 2], "asks").id).collect();

    let page = RunFilter { offset: 1, limit: Some(3), ..RunFilter::default() };
    let listed = runs::list(&world.holder(Role::Viewer, &both), &page).unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|run| &run.id)), [&ids[3], &ids[2], &ids[1]]);
}
