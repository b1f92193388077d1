//! How much of a budget a launch gets, and whether it may start beside those that are running.

/// When a launch tells what it has spent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metering {
    /// After each model call, so that it can be paused at its share.
    Live,
    /// Only when it ends.
    AtEnd,
}

/// One limit of a budget, in dollars or in tokens, as a new launch finds it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Balance {
    /// What has not been spent.
    pub unspent: f64,
    /// What is set aside of that for launches under way.
    pub reserved: f64,
    /// How many launches are under way, of any crew.
    pub running: u32,
    /// How many of them are of the new launch's crew.
    pub crew_running: u32,
    /// How many launches of that crew have ended and told what they spent.
    pub crew_finished: u32,
    /// The most that one of those spent. No model call of theirs cost more.
    pub dearest_launch: f64,
}

impl Balance {
    /// What a launch gets, of `spenders` that want to spend at once. `None` if it has to wait until another ends.
    pub fn share(self, metering: Metering, spenders: f64) -> Option<f64> {
        let free = (self.unspent - self.reserved).max(0.0);
        let equal_part = self.unspent / spenders;
        // Even an agent that can be paused makes one whole call, so a share below a call's cost would hold nothing.
        let (wanted, least) = match metering {
            Metering::AtEnd if self.crew_finished > 0 => (self.dearest_launch, self.dearest_launch),
            _ => (equal_part.max(self.dearest_launch), (equal_part / 2.0).max(self.dearest_launch)),
        };
        // One goes first, and a few cheap launches say little about many.
        let widest = self.crew_finished.saturating_mul(2).max(1);
        let fits = free > 0.0 && least <= free && self.crew_running < widest;
        // Whether anything at all is left is for the machine to say.
        if fits || self.running == 0 { Some(wanted.clamp(0.0, free)) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The shares of those of 20 launches that may start at once.
    fn granted(metering: Metering, unspent: f64, crew_finished: u32, dearest_launch: f64) -> Vec<f64> {
        let mut balance = Balance { unspent, crew_finished, dearest_launch, ..Balance::default() };
        let grant = |_| {
            let share = balance.share(metering, 20.0)?;
            balance.reserved += share;
            balance.running += 1;
            balance.crew_running += 1;
            Some(share)
        };
        (0..20).map_while(grant).collect()
    }

    #[test]
    fn one_goes_first_and_then_twice_as_many_as_have_finished() {
        for metering in [Metering::Live, Metering::AtEnd] {
            assert_eq!([0, 1, 3, 10].map(|finished| granted(metering, 100.0, finished, 0.0).len()), [1, 2, 6, 20]);
        }
    }

    #[test]
    fn only_the_last_share_is_smaller_than_the_dearest_launch() {
        for metering in [Metering::Live, Metering::AtEnd] {
            assert_eq!(granted(metering, 10.0, 10, 3.0), [3.0; 3]);
            assert_eq!(granted(metering, 1.0, 10, 3.0), [1.0]);
        }
    }

    #[test]
    fn agents_that_can_be_paused_get_equal_parts_of_an_ample_budget() {
        assert_eq!(granted(Metering::Live, 100.0, 10, 1.0), [5.0; 20]);
    }
}
