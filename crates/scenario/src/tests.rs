//! The tests of the built-in jobs. What `rondo test` does with other files is tested through the binary.

use std::path::Path;

use rondo_runtime::{Caller, Home, Runtime, access, definitions};
use rondo_spec::catalog::DefinitionKind;

#[test]
fn every_step_of_every_built_in_job_is_reached_by_a_passing_test() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = Runtime::open(Home::at(&folder.path().join("home"))).unwrap();
    let caller = Caller::local(&runtime, "tester");
    std::fs::create_dir(folder.path().join(".orbit")).unwrap();
    let workspace = access::workspace_at(&caller, folder.path()).unwrap();
    let suite =
        crate::load(&caller, &workspace, &[Path::new(env!("CARGO_MANIFEST_DIR")).join("../runtime/tests/jobs")])
            .unwrap();
    assert_eq!([&suite.diagnostics[..], &suite.of_definitions].concat(), []);

    let report = suite.run(true).unwrap();
    assert!(report.tests.iter().all(|test| test.passed) && report.unreached.is_empty(), "{report:#?}");
    for job in definitions::catalog(&caller, &workspace, &[]).unwrap().list(DefinitionKind::Job) {
        assert!(report.tests.iter().any(|test| test.job == job.name), "`{}` has no test in tests/jobs", job.name);
    }
}
