//! The shape of a job, kept while it is read, and the rules for what each place in it can see.

mod conversations;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::Value;

use super::graph::Graph;
use crate::expr::{self, Analysis, Condition, Read, StepField, Subject, Template};
use crate::yaml::Field;

/// When an expression is evaluated.
#[derive(Clone, Copy)]
pub(super) enum Moment {
    /// As this step starts: `when`, `items`, `default_input`.
    Before(usize),
    /// Inside this loop, after its steps: `break_when`.
    AfterPass(usize),
    /// After the steps of this block: its `output`.
    After(usize),
    /// After every step: the job's `output`.
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Block {
    Sequence,
    Parallel,
    FanOut { overlapping: bool },
    Loop { has_items: bool },
}

/// One step. Steps are numbered in the order they are written, so those inside step `n` are `n + 1..end`.
struct Node<'a> {
    id: Option<(&'a str, Field<'a>)>,
    parent: Option<usize>,
    end: usize,
    block: Option<Block>,
    /// A step at or inside this one that asks for approval, and one that may change files.
    approval: Option<usize>,
    writer: Option<usize>,
    /// Whether it has `isolation: worktree`, and whether a step directly inside it has.
    is_isolated: bool,
    holds_isolated: bool,
    is_agent: bool,
}

#[derive(Default)]
pub(super) struct Flow<'a> {
    nodes: Vec<Node<'a>>,
    /// Step ids and `collect` names.
    names: HashMap<&'a str, (usize, Field<'a>)>,
    reads: Vec<(Moment, Field<'a>, Read)>,
    edges: Vec<(usize, &'a str, Field<'a>)>,
    /// Each `continue` that names another step.
    continued: Vec<(usize, &'a str, Field<'a>)>,
}

/// Whether a read finds its step finished.
enum Sight {
    Clear,
    /// Only if the first of these top-level steps depends on the second.
    ThroughGraph(usize, usize),
    /// The end of the message, and the hint.
    Blocked(String, String),
}

impl<'a> Flow<'a> {
    pub fn open(&mut self, parent: Option<usize>, id: Option<(&'a str, Field<'a>)>) -> usize {
        let at = self.nodes.len();
        self.nodes.push(Node {
            id,
            parent,
            end: at + 1,
            block: None,
            approval: None,
            writer: None,
            is_isolated: false,
            holds_isolated: false,
            is_agent: false,
        });
        if let Some((id, field)) = id {
            self.name(at, id, field);
        }
        at
    }

    pub fn name(&mut self, at: usize, name: &'a str, field: Field<'a>) {
        match self.names.entry(name) {
            Entry::Vacant(slot) => _ = slot.insert((at, field)),
            Entry::Occupied(first) if first.get().0 == at => {}
            Entry::Occupied(first) => {
                let line = field.report().file().line_of(first.get().1.span().start);
                let hint = format!("it is first used on line {line}; step ids and `collect` names are unique in a job");
                field.error(format!("duplicate step id `{name}`")).hint(hint);
            }
        }
    }

    pub fn holds(&mut self, at: usize, block: Block) {
        self.nodes[at].block = Some(block);
    }

    pub fn calls(&mut self, at: usize, approval: bool, writer: bool) {
        self.nodes[at].approval = if approval { Some(at) } else { None };
        self.nodes[at].writer = if writer { Some(at) } else { None };
    }

    pub fn isolates(&mut self, at: usize) {
        self.nodes[at].is_isolated = true;
        if let Some(parent) = self.nodes[at].parent {
            self.nodes[parent].holds_isolated = true;
        }
    }

    /// Whether the step, or one around it, has `isolation: worktree`.
    pub fn is_in_isolation(&self, at: usize) -> bool {
        self.upward(Some(at)).any(|step| self.nodes[step].is_isolated)
    }

    pub fn depends(&mut self, at: usize, on: &'a str, field: Field<'a>) {
        self.edges.push((at, on, field));
    }

    pub fn close(&mut self, at: usize) {
        self.nodes[at].end = self.nodes.len();
        let Node { parent: Some(parent), approval, writer, .. } = self.nodes[at] else { return };
        let Node { block, approval: earlier_approval, writer: earlier_writer, .. } = self.nodes[parent];
        // An isolated branch or item shares no file with those beside it.
        if self.nodes[at].is_isolated && matches!(block, Some(Block::Parallel | Block::FanOut { .. })) {
            return;
        }
        let overlap = match block {
            Some(Block::Parallel) => approval.zip(earlier_writer).or(earlier_approval.zip(writer)),
            Some(Block::FanOut { overlapping: true }) => approval.zip(writer),
            _ => None,
        };
        if let Some((approval, writer)) = overlap
            && let Some((_, field)) = self.nodes[writer].id
        {
            field
                .warn(format!(
                    "{} may change files while {} waits for approval",
                    self.label(writer),
                    self.label(approval)
                ))
                .hint("a change makes the approval ask again; ask after this step, or make the step read-only");
        }
        (self.nodes[parent].approval, self.nodes[parent].writer) =
            (earlier_approval.or(approval), earlier_writer.or(writer));
    }

    /// How many blocks are around a step whose parent this is.
    pub fn depth_inside(&self, parent: Option<usize>) -> usize {
        self.upward(parent).count()
    }

    /// The kinds of the blocks around a step, innermost first.
    fn blocks_around(&self, at: usize) -> impl Iterator<Item = Block> {
        self.upward(self.nodes[at].parent).filter_map(|block| self.nodes[block].block)
    }

    /// Whether the step's templates can read `item` or `iteration`.
    pub fn sets(&self, at: usize, variable: &Subject) -> bool {
        self.missing_variable(Moment::Before(at), variable).is_none()
    }

    /// Whether a loop is around the step, with no fan-out in between.
    pub fn has_previous_pass(&self, at: usize) -> bool {
        let nearest = self.blocks_around(at).find(|block| matches!(block, Block::Loop { .. } | Block::FanOut { .. }));
        matches!(nearest, Some(Block::Loop { .. }))
    }

    /// Whether two instances of what the step starts can be under way at once. `waits` says that it outlasts that.
    pub fn overlaps_itself(&self, at: usize, waits: bool) -> bool {
        self.blocks_around(at).any(|block| match block {
            Block::FanOut { overlapping } => overlapping || !waits,
            Block::Loop { .. } => !waits,
            Block::Parallel | Block::Sequence => false,
        })
    }

    /// Whether two steps are in different branches of one `parallel`.
    pub fn are_branches(&self, one: usize, other: usize) -> bool {
        let common = self.upward(Some(one)).find(|block| self.upward(Some(other)).any(|it| it == *block));
        common.is_some_and(|block| self.nodes[block].block == Some(Block::Parallel))
    }

    pub fn id(&self, at: usize) -> &'a str {
        self.nodes[at].id.map_or("", |(id, _)| id)
    }

    /// Where the step with this id is written.
    pub fn place_of(&self, id: &str) -> Option<Field<'a>> {
        self.names.get(id).map(|(_, field)| *field)
    }

    /// A step as a message names it. One that a short form stands for has the name of the step that the user wrote.
    pub fn label(&self, at: usize) -> String {
        let place = |at: usize| self.nodes[at].id.map(|(_, field)| field.span());
        let at = self.nodes[at].parent.filter(|parent| place(*parent) == place(at)).unwrap_or(at);
        self.nodes[at].id.map_or_else(|| "this step".to_owned(), |(id, _)| format!("step `{id}`"))
    }

    pub fn template(&mut self, field: Field<'a>, moment: Moment) -> Option<Template> {
        let template = Template::parse(&field.data());
        // Only a second look, string by string, tells where in the file each mistake and read is.
        if !template.as_ref().is_ok_and(|template| template.reads().is_empty()) {
            let mut pending = vec![field];
            while let Some(next) = pending.pop() {
                pending.extend(next.children());
                if let Some(text) = next.as_text() {
                    self.record(next, moment, expr::analyze_text(text));
                }
            }
        }
        template.ok()
    }

    pub fn condition(&mut self, field: Field<'a>, moment: Moment) -> Option<Condition> {
        let source = match field.json() {
            Value::Bool(constant) => constant.to_string(),
            Value::String(text) => text,
            _ => return field.expected("a condition in quotes, `true` or `false`"),
        };
        self.record(field, moment, expr::analyze_condition(&source));
        Condition::parse(&source).ok()
    }

    /// Checks `depends_on` and every read, now that all steps are known.
    pub fn check(&self) {
        let graph = self.graph();
        self.check_conversations(&graph);
        let mut through_graph = Vec::new();
        for (moment, field, read) in &self.reads {
            let place = || field.span_of(read.range.clone());
            let Subject::Step { id, field: wanted } = &read.subject else {
                if !read.optional
                    && let Some((name, hint)) = self.missing_variable(*moment, &read.subject)
                {
                    let message = format!("{} reads `{name}`, which is not set there", self.reader(*moment));
                    field.report().error(place(), message).hint(hint);
                }
                continue;
            };
            let refuse = move |why: &str| {
                field.report().error(place(), format!("{} reads `steps.{id}`, {why}", self.reader(*moment)))
            };
            if let Some(hint) = self.names.get(id.as_str()).and_then(|(target, _)| self.lacks(*target, *wanted)) {
                refuse(&format!("which has no `{}`", wanted.name())).hint(hint);
                continue;
            }
            match self.names.get(id.as_str()).map(|(target, _)| self.sight(*moment, *target)) {
                None => _ = refuse("which does not exist").suggest(id, self.names.keys().copied()),
                Some(Sight::Clear) => {}
                Some(Sight::Blocked(why, hint)) => _ = refuse(&why).hint(hint),
                Some(Sight::ThroughGraph(from, to)) => through_graph.push(((from, to), refuse)),
            }
        }
        let answers = graph.reaches(&through_graph.iter().map(|(pair, _)| *pair).collect::<Vec<_>>());
        for (((from, to), refuse), _) in through_graph.into_iter().zip(answers).filter(|(_, reached)| !reached) {
            refuse("but does not depend on it").hint(format!(
                "add `{{step: {}}}` to the `depends_on` of `{}`",
                self.id(to),
                self.id(from)
            ));
        }
    }

    /// A hint, if the step can have no such field.
    fn lacks(&self, at: usize, field: StepField) -> Option<&'static str> {
        let Node { is_isolated, holds_isolated, .. } = self.nodes[at];
        Some(match field {
            StepField::Change if !is_isolated && holds_isolated => "`changes` lists those of the steps inside it",
            StepField::Change if !is_isolated => "only a step with `isolation: worktree` has one",
            StepField::Changes if !holds_isolated && is_isolated => "its own is `change`",
            StepField::Changes if !holds_isolated => "no step directly inside it has `isolation: worktree`",
            _ => return None,
        })
    }

    fn record(&mut self, field: Field<'a>, moment: Moment, analysis: Analysis) {
        for error in analysis.errors {
            field.report().error(field.span_of(error.range), error.message).maybe_hint(error.hint);
        }
        self.reads.extend(analysis.reads.into_iter().map(|read| (moment, field, read)));
    }

    /// The sound `depends_on` edges. The others, and any cycle, are reported.
    fn graph(&self) -> Graph {
        let mut sound = HashMap::new();
        let mut pairs = Vec::new();
        for &(from, name, field) in &self.edges {
            let step = self.label(from);
            match self.names.get(name).map(|(to, _)| *to) {
                None => {
                    let top = (0..self.nodes.len()).filter(|at| self.nodes[*at].parent.is_none()).map(|at| self.id(at));
                    field.error(format!("{step} depends on `{name}`, which does not exist")).suggest(name, top);
                }
                Some(to) if to == from => {
                    field.error(format!("{step} depends on itself")).hint("remove this entry");
                }
                Some(to) if self.id(self.top(to)) != name => {
                    let message = format!("{step} depends on `{name}`, which is not the id of a top-level step");
                    field.error(message).hint(format!("depend on `{}`", self.id(self.top(to))));
                }
                Some(to) if sound.insert((from, to), field).is_some() => {
                    field.error(format!("{step} depends on `{name}` twice")).hint("all conditions must hold; keep one");
                }
                Some(to) => pairs.push((from, to)),
            }
        }
        let graph = Graph::new(self.nodes.len(), &pairs);
        for cycle in graph.cycles() {
            let names: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|at| self.id(*at)).collect();
            sound[&(cycle[0], cycle[1])]
                .error(format!("`depends_on` forms a cycle: {}", names.join(" → ")))
                .hint("remove one of these dependencies; a `loop` repeats steps");
        }
        graph
    }

    /// `from` and the blocks around it, innermost first.
    fn upward(&self, from: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(from, |at| self.nodes[*at].parent)
    }

    fn top(&self, at: usize) -> usize {
        self.upward(Some(at)).last().unwrap_or(at)
    }

    /// The blocks that an expression is evaluated in, innermost first.
    fn around(&self, moment: Moment) -> impl Iterator<Item = usize> {
        self.upward(match moment {
            Moment::Before(at) | Moment::After(at) => self.nodes[at].parent,
            Moment::AfterPass(at) => Some(at),
            Moment::End => None,
        })
    }

    fn reader(&self, moment: Moment) -> String {
        match moment {
            Moment::Before(at) | Moment::AfterPass(at) | Moment::After(at) => self.label(at),
            Moment::End => "the job's `output`".to_owned(),
        }
    }

    /// The name of `item` or `iteration` and a hint, if it is not set where it is read.
    fn missing_variable(&self, moment: Moment, subject: &Subject) -> Option<(&'static str, &'static str)> {
        let sets = |at: usize| match self.nodes[at].block {
            Some(Block::FanOut { .. }) => true,
            Some(Block::Loop { has_items }) => has_items || *subject == Subject::Iteration,
            _ => false,
        };
        if self.around(moment).any(sets) {
            return None;
        }
        Some(match subject {
            Subject::Iteration => ("iteration", "it exists only inside a `loop` or a `fan_out` worker"),
            _ => ("item", "it exists only inside a `fan_out` worker or a `loop` with `items`"),
        })
    }

    fn sight(&self, moment: Moment, target: usize) -> Sight {
        let inside = |block: usize, at: usize| block < at && at < self.nodes[block].end;
        let is_fan_out = |at: &usize| matches!(self.nodes[*at].block, Some(Block::FanOut { .. }));
        let private = self.upward(self.nodes[target].parent).filter(is_fan_out);
        if let Some(fan_out) = private.filter(|at| !self.around(moment).any(|block| block == *at)).last() {
            let id = self.id(fan_out);
            let hint = format!("after it, `steps.{id}.output` lists the output of each worker");
            return Sight::Blocked(format!("which only the workers of `{id}` can see"), hint);
        }
        // A loop around both shows the previous pass, but each worker starts afresh.
        let shared = || self.around(moment).filter(|block| inside(*block, target));
        if shared().take_while(|at| !is_fan_out(at)).any(|at| matches!(self.nodes[at].block, Some(Block::Loop { .. })))
        {
            return Sight::Clear;
        }
        let reader = match moment {
            Moment::After(block) if inside(block, target) => return Sight::Clear,
            Moment::Before(reader) | Moment::AfterPass(reader) | Moment::After(reader) => reader,
            Moment::End => return Sight::Clear,
        };
        let blocked = |why: &str, hint: &str| Sight::Blocked(why.to_owned(), hint.to_owned());
        match shared().next().map(|common| self.nodes[common].block) {
            _ if target == reader || inside(target, reader) => {
                blocked("which has not finished by then", "read a step that ends before this one starts")
            }
            _ if inside(reader, target) => {
                blocked("which runs later", "a block cannot read its own steps before it starts")
            }
            Some(Some(Block::Parallel)) => blocked("which runs at the same time", "read it after the `parallel` block"),
            None if !self.edges.is_empty() => Sight::ThroughGraph(self.top(reader), self.top(target)),
            _ if target < reader => Sight::Clear,
            _ => blocked("which runs later", "move it up; only inside a `loop` can a later step be read"),
        }
    }
}
