//! Sessions, and requests that are carried out once.

use serde_json::json;

use super::{MINUTE, World};
use crate::Error;
use crate::access::{self, Role, SESSION_LIFETIME};

#[test]
fn a_session_ends_with_its_time_and_with_a_sign_out_everywhere() {
    let world = World::new();
    let runtime = world.runtime();
    let [desk, phone, other] = ["ada", "ada", "bob"].map(|user| access::begin_local_session(runtime, user).unwrap());
    let is_open = |secret: &str| access::session_caller(runtime, secret).unwrap().is_some();
    access::end_all_sessions(runtime, &desk).unwrap();
    world.clock.advance(SESSION_LIFETIME - MINUTE);
    assert_eq!([is_open(&desk), is_open(&phone), is_open(&other)], [false, false, true]);
    world.clock.advance(MINUTE);
    assert!(!is_open(&other));
}

#[test]
fn a_repeat_gets_the_first_reply_unless_that_failed_or_was_anothers() {
    let world = World::new();
    assert!(access::once(&world.caller, "key", || Err(Error::refused("not now"))).is_err());
    let send = |caller, reply: u8| access::once(caller, "key", || Ok(json!(reply))).unwrap();
    let other = world.holder(Role::Viewer, &[]);
    assert_eq!([send(&world.caller, 1), send(&world.caller, 2), send(&other, 3)], [1, 1, 3]);
}

#[test]
fn a_request_that_was_cut_off_is_not_carried_out_again() {
    let world = World::new();
    let cut_off = std::panic::AssertUnwindSafe(|| access::once(&world.caller, "key", || panic!("the server dies")));
    assert!(std::panic::catch_unwind(cut_off).is_err());
    let error = access::once(&world.caller, "key", || unreachable!()).unwrap_err();
    assert!(error.message.contains("may have been carried out"), "{error}");
}
