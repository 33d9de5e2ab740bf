//! The plan, and what comes after it, as a person reads them.

use super::plan::Plan;
use crate::cli::output::{self, Line, Tone};

pub(super) fn of_the_plan(plan: &Plan) -> Vec<Line> {
    let rows = plan.steps.iter().map(|step| {
        let from = if step.is_made() { "(already set)".into() } else { step.from.to_string() };
        [step.set.clone(), from, step.to.to_string(), step.image.clone()].map(|cell| (Tone::Plain, cell))
    });
    let mut lines = output::table(["SET", "FROM", "TO", "IMAGE"], rows);
    let remark = match (&plan.no_way_back, plan.edits().find_map(|step| step.to.emulates)) {
        (Some(why), _) => Some((Tone::Wary, format!("There will be no way back: {why}."))),
        (None, Some(old)) => Some((
            Tone::Plain,
            format!(
                "The new programs act as {old} until `upgrade --finalize`. Until then, `upgrade --undo` goes back."
            ),
        )),
        (None, None) => {
            plan.is_for_good().then(|| (Tone::Wary, "This ends the emulation. There is no way back from it.".into()))
        }
    };
    lines.extend(output::paragraph(Tone::Plain, "The sets go in this order, one node at a time."));
    lines.extend(remark.iter().flat_map(|(tone, text)| output::paragraph(*tone, text)));
    lines
}

/// `flags` end each of our own commands.
pub(super) fn of_what_is_left(plan: &Plan, flags: &str) -> Vec<Line> {
    let Some(to) = plan.steps.first().map(|step| step.to) else { return Vec::new() };
    let (version, mut lines) = (format!("v{}", to.version), Vec::new());
    let mut tell = |text: &str, commands: &[&str]| {
        lines.extend(output::paragraph(Tone::Plain, text));
        lines.extend(commands.iter().map(|command| output::command(command)));
    };
    if let Some(old) = to.emulates {
        tell(
            &format!("Keep the kubelets and the add-ons at {old} for now. Once you trust {version}:"),
            &[&format!("kubectl staticpod upgrade --finalize{flags}")],
        );
        tell("To go back:", &[&format!("kubectl staticpod upgrade --undo{flags}")]);
        tell(
            "kubeadm's own configuration, the add-ons and the kubelets come after --finalize, which prints the commands.",
            &[],
        );
    } else if !plan.is_an_undo {
        tell(
            &format!(
                "This is left for kubeadm {version}. On one control-plane node, for its own configuration and the add-ons:"
            ),
            &[&format!("kubeadm upgrade apply {version} --skip-phases=control-plane --yes")],
        );
        tell(
            "On every other node, for the kubelet's configuration:",
            &["kubeadm upgrade node --skip-phases=control-plane"],
        );
        tell(
            &format!("Then drain each node in turn, install kubelet {version} from your packages, and restart it."),
            &[],
        );
        tell(
            "The operator renews the certificates when they are due. To see when that is:",
            &["kubectl staticpod certs"],
        );
    }
    lines
}
