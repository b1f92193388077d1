//! The groups in which `rondo --help` and the command reference list the commands.

use clap::Command;

use super::HELP_WIDTH;

/// Commands that people use for one purpose.
pub struct Group {
    pub title: &'static str,
    names: &'static [&'static str],
}

pub const GROUPS: &[Group] = &[
    Group { title: "Get started", names: &["demo", "init", "doctor"] },
    Group { title: "Start work", names: &["run", "ship", "task"] },
    Group { title: "See what happened", names: &["runs", "show", "logs", "diff", "receipt", "compare"] },
    Group { title: "Decide and steer", names: &["approve", "reject", "answer", "steer", "attach", "allow", "signal"] },
    Group { title: "Stop, go on or go back", names: &["cancel", "resume", "fork"] },
    Group { title: "Write jobs", names: &["check", "test", "job", "activity", "persona", "tool", "schema"] },
    Group { title: "Automate and share", names: &["routine", "tick", "serve", "worker", "token", "mcp"] },
    Group { title: "Look after your installation", names: &["usage", "audit", "gc", "completions", "man"] },
];

impl Group {
    /// This group's subcommands of `rondo`, in order.
    pub fn commands<'a>(&self, rondo: &'a Command) -> impl Iterator<Item = &'a Command> {
        self.names.iter().filter_map(|name| rondo.find_subcommand(name))
    }
}

/// Gives `rondo` a help that lists its commands by group. Clap has one heading for all subcommands, so each group is
/// rendered as the help of a command of its own.
pub fn with_grouped_help(rondo: Command) -> Command {
    let style = *rondo.get_styles().get_header();
    let heading = |title: &str| format!("{style}{title}:{style:#}");
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for group in GROUPS {
        let commands = group.commands(&rondo).enumerate().map(|(place, command)| command.clone().display_order(place));
        let mut list = Command::new("rondo")
            .subcommands(commands)
            .disable_help_subcommand(true)
            .max_term_width(HELP_WIDTH)
            .help_template(heading(group.title) + "\n{subcommands}");
        template += &format!("{}\n", list.render_help().ansi());
    }
    rondo.help_template(template + &heading("Options") + "\n{options}{after-help}")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::commands::Cli;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let rondo = Cli::command();
        let shown = rondo.get_subcommands().filter(|command| !command.is_hide_set());
        let mut commands: Vec<_> = shown.map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|group| group.names).copied().collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}
