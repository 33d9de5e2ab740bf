use super::*;

#[test]
fn the_chart_has_its_own_copy_of_each_manifest_and_asks_the_cluster_for_no_object() {
    let check = r#"deploy/update-chart "$0" && diff --recursive --no-dereference "$0" deploy/helm/files &&
        ! grep -rw lookup deploy/helm && ! find deploy crds -type l | grep ."#;
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("bash").args(["-c", check]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "run deploy/update-chart: {}", String::from_utf8_lossy(&output.stdout));
}
