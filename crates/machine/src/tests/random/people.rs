//! Messages and attachments at random moments.

use super::*;

/// Steers, attaches to or leaves one of the steps under way. The machine refuses that for one without an agent.
fn interfere(run: &mut Run<Dice>, rng: &mut Rng) {
    let open = Vec::from_iter(run.sim.records().into_iter().filter(|record| !record.status.has_ended()));
    let Some(StepRecord { path, attempts, .. }) = open.last().copied().cloned() else { return };
    let held = run.sim.machine.node(&path).attachment.clone();
    let (id, by) = (run.sim.journal.len().to_string(), "ann".to_owned());
    let event = match (rng.u32(..8), held) {
        (0, _) => {
            let message = Message { id, by, text: "Left.".into(), answers: None };
            Event::Steered { path, attempt: attempts, message }
        }
        (1, _) => Event::Attached { path, attachment: Attachment { id, by } },
        (2, Some(held)) => Event::Detached { path, id: held.id },
        _ => return,
    };
    let _ = run.sim.apply(event);
}

#[test]
fn people_steer_and_attach_at_any_moment_and_each_message_and_attachment_is_had_once_by_its_step() {
    let (mut delivered, mut opened) = (0, 0);
    for_each_job(|job, seed| {
        let play = |restarts: bool| {
            let (mut run, mut rng) = (Run::seeded(job, seed), Rng::with_seed(seed));
            while run.cycle() {
                interfere(&mut run, &mut rng);
                if restarts {
                    run.sim.restart(0).unwrap();
                }
            }
            run.finish()
        };
        let (calm, run) = (play(false), play(true));
        assert_eq!(run.sim.journal, calm.sim.journal);

        let (mut messages, mut attachments) = (HashMap::new(), HashMap::new());
        for entry in &run.sim.journal {
            match &entry.event {
                Event::Steered { path, message, .. } => drop(messages.insert(&message.id, path)),
                Event::Attached { path, attachment } => drop(attachments.insert(attachment.id.clone(), path)),
                Event::Delivered { path, id } => {
                    assert_eq!(messages.remove(id), Some(path));
                    delivered += 1;
                }
                _ => {}
            }
        }
        for PastLaunch { launch, .. } in run.past_of(job).launches {
            if let Some(id) = launch.attachment() {
                assert_eq!((attachments.remove(id), launch.timeout_ms), (Some(&launch.path), None));
                opened += 1;
            }
        }
    });
    assert!(delivered > 10 && opened > 10, "only {delivered} messages were delivered, and {opened} interfaces opened");
}
