//! The `depends_on` graph: its cycles, and which steps lead to which.

pub(super) struct Graph {
    /// For each step, those it depends on.
    needs: Vec<Vec<usize>>,
    /// Each step after all that it depends on. Steps in or behind a cycle are left out.
    order: Vec<usize>,
    ordered: Vec<bool>,
}

impl Graph {
    /// A graph in which each edge goes from a step to one that it depends on.
    pub fn new(steps: usize, edges: &[(usize, usize)]) -> Self {
        let (mut needs, mut followers) = (vec![Vec::new(); steps], vec![Vec::new(); steps]);
        for &(from, to) in edges {
            needs[from].push(to);
            followers[to].push(from);
        }
        let mut waiting: Vec<_> = needs.iter().map(Vec::len).collect();
        let mut order: Vec<_> = (0..steps).filter(|step| waiting[*step] == 0).collect();
        let mut next = 0;
        while let Some(&done) = order.get(next) {
            next += 1;
            for &follower in &followers[done] {
                waiting[follower] -= 1;
                if waiting[follower] == 0 {
                    order.push(follower);
                }
            }
        }
        Self { needs, order, ordered: waiting.iter().map(|count| *count == 0).collect() }
    }

    /// Cycles that share no step. In each, every step depends on the next.
    pub fn cycles(&self) -> Vec<Vec<usize>> {
        let mut seen = self.ordered.clone();
        let mut cycles = Vec::new();
        for start in 0..self.needs.len() {
            let (mut path, mut at) = (Vec::new(), start);
            while !std::mem::replace(&mut seen[at], true) {
                path.push(at);
                at = self.needs[at].iter().copied().find(|need| !self.ordered[*need]).unwrap_or(at);
            }
            cycles.extend(path.iter().position(|step| *step == at).map(|first| path.split_off(first)));
        }
        cycles
    }

    /// For each pair, whether the first depends on the second, directly or not. Behind a cycle, which is
    /// reported already, the answer is yes.
    pub fn reaches(&self, pairs: &[(usize, usize)]) -> Vec<bool> {
        let mut answers = vec![true; pairs.len()];
        let mut open: Vec<_> = (0..pairs.len()).filter(|index| self.ordered[pairs[*index].0]).collect();
        // A short list of direct dependencies settles nearly every read.
        open.retain(|index| !self.needs[pairs[*index].0].iter().take(16).any(|need| *need == pairs[*index].1));
        open.sort_by_key(|index| pairs[*index].1);
        let by_target: Vec<_> = open.chunk_by(|a, b| pairs[*a].1 == pairs[*b].1).collect();
        // One sweep answers for 128 targets, a bit each.
        for batch in by_target.chunks(u128::BITS as usize) {
            let mut upstream = vec![0u128; self.needs.len()];
            for (bit, asked) in batch.iter().enumerate() {
                upstream[pairs[asked[0]].1] = 1 << bit;
            }
            for &step in &self.order {
                upstream[step] = self.needs[step].iter().fold(upstream[step], |bits, need| bits | upstream[*need]);
            }
            for (bit, asked) in batch.iter().enumerate() {
                for &index in *asked {
                    answers[index] = upstream[pairs[index].0] >> bit & 1 == 1;
                }
            }
        }
        answers
    }
}
