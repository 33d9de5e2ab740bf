//! kubectl's flags and files for finding a cluster.

use super::ending::{Result, refuse};
use crate::{api::names, cluster::client};
use k8s_openapi::jiff::SignedDuration;
use kube::{
    Client, Config,
    config::{AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster, NamedContext},
};
use std::{env, path::PathBuf, time::Duration};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// In place of the files in KUBECONFIG, or of ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context. kubectl's other connection flags work too
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of pods that are read, and of objects in files that name none
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Where the operator keeps its revisions
    #[arg(long, global = true, value_name = "NAME", default_value = names::OPERATOR)]
    pub operator_namespace: String,
    #[arg(long, global = true, hide = true, default_value = "10s", value_parser = duration)]
    pub request_timeout: Duration,
    #[arg(long, global = true, hide = true)]
    cluster: Option<String>,
    #[arg(long, global = true, hide = true)]
    user: Option<String>,
    #[arg(short, long, global = true, hide = true)]
    server: Option<String>,
    #[arg(long, global = true, hide = true)]
    certificate_authority: Option<String>,
    #[arg(long, global = true, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,
    #[arg(long, global = true, hide = true)]
    tls_server_name: Option<String>,
    #[arg(long, global = true, hide = true)]
    token: Option<String>,
    #[arg(long, global = true, hide = true)]
    client_certificate: Option<String>,
    #[arg(long, global = true, hide = true)]
    client_key: Option<String>,
    #[arg(long = "as", global = true, hide = true)]
    as_user: Option<String>,
    #[arg(long, global = true, hide = true)]
    as_group: Vec<String>,
    #[arg(long, global = true, hide = true)]
    as_uid: Option<String>,
}

/// As in kubectl, a bare number is seconds, and 0 is no limit.
pub fn duration(text: &str) -> std::result::Result<Duration, String> {
    let span = text.parse().map(SignedDuration::from_secs).or_else(|_| text.parse());
    let span = span.ok().and_then(|span| Duration::try_from(span).ok()).ok_or("write a time such as 90s, 5m or 1h")?;
    Ok(if span.is_zero() { Duration::MAX } else { span })
}

impl Connection {
    /// The flags that a suggested command needs to reach the same cluster. Credentials are left out.
    pub fn flags(&self) -> String {
        let file = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let given =
            [("kubeconfig", &file), ("context", &self.context), ("cluster", &self.cluster), ("server", &self.server)];
        let flag = |(name, value): (&str, &Option<String>)| Some(format!(" --{name} {}", quoted(value.as_ref()?)));
        given.into_iter().filter_map(flag).collect()
    }

    fn files(&self) -> Result<Kubeconfig> {
        let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let usual = || env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect();
        let mut paths: Vec<_> = listed.map_or_else(usual, |list| env::split_paths(&list).collect());
        paths.retain(|path| path.exists());
        let mut merged = Kubeconfig::default();
        for path in self.kubeconfig.clone().map_or(paths, |path| vec![path]) {
            merged = Kubeconfig::read_from(&path).and_then(|next| merged.merge(next)).map_err(|error| {
                let cause = match error {
                    KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
                    other => other.to_string(),
                };
                // The lines after the first would quote the file, with its keys.
                let cause = cause.lines().next().unwrap_or_default();
                format!("{}: {cause}; mend that kubeconfig, or name another with --kubeconfig", path.display())
            })?;
            merged.current_context.take_if(|name| name.is_empty());
        }
        Ok(merged)
    }

    fn chosen(&self, files: &Kubeconfig) -> Result<Context> {
        let contexts = files.contexts.iter().map(|each| (&each.name, &each.context));
        pick("context", self.context.as_ref().or(files.current_context.as_ref()), contexts)
    }

    /// Where `kubectl apply` would put an object that names no namespace.
    pub fn default_namespace(&self) -> String {
        let of_context = || self.chosen(&self.files().ok()?).ok()?.namespace;
        self.namespace.clone().or_else(of_context).unwrap_or_else(|| "default".into())
    }

    pub fn is_configured(&self) -> Result<bool> {
        Ok(self.server.is_some() || self.context.is_some() || self.files()?.current_context.is_some())
    }

    pub async fn client(&self) -> Result<Client> {
        let files = self.files()?;
        let context = self.chosen(&files)?;
        let clusters = files.clusters.iter().map(|each| (&each.name, &each.cluster));
        let users = files.auth_infos.iter().map(|each| (&each.name, &each.auth_info));
        let cluster = self.amend_cluster(pick("cluster", self.cluster.as_ref().or(Some(&context.cluster)), clusters)?);
        let user = pick("user", self.user.as_ref().or(context.user.as_ref()), users)?;
        let mut config = if cluster.server.is_some() {
            let name = String::new;
            let context = Context { user: Some(name()), ..Context::default() };
            let single = Kubeconfig {
                clusters: vec![NamedCluster { cluster: Some(cluster), ..Default::default() }],
                auth_infos: vec![NamedAuthInfo { auth_info: Some(user), ..Default::default() }],
                contexts: vec![NamedContext { context: Some(context), ..Default::default() }],
                current_context: Some(name()),
                ..Kubeconfig::default()
            };
            let config = Config::from_custom_kubeconfig(single, &Default::default()).await;
            config.map_err(|error| format!("cannot use the kubeconfig: {error}"))?
        } else if let Ok(config) = Config::incluster() {
            config
        } else {
            return refuse("no cluster is configured; set KUBECONFIG, or pass --kubeconfig or --context");
        };
        self.amend_user(&mut config.auth_info);
        Ok(client::with_config(config)?)
    }

    fn amend_cluster(&self, mut cluster: Cluster) -> Cluster {
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (self.certificate_authority.clone(), None);
            cluster.insecure_skip_tls_verify = None;
        }
        let with_scheme =
            |server: &String| if server.contains("://") { server.clone() } else { format!("https://{server}") };
        Cluster {
            server: self.server.as_ref().map(with_scheme).or(cluster.server),
            insecure_skip_tls_verify: self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify),
            tls_server_name: self.tls_server_name.clone().or(cluster.tls_server_name),
            ..cluster
        }
    }

    fn amend_user(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            (user.token, user.token_file, user.exec, user.auth_provider) =
                (Some(token.clone().into()), None, None, None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) = (self.client_certificate.clone(), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
        if self.as_user.is_some() {
            (user.impersonate, user.impersonate_uid) = (self.as_user.clone(), self.as_uid.clone());
        }
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

fn pick<'a, T: Clone + Default + 'a>(
    kind: &str,
    name: Option<&String>,
    mut entries: impl Iterator<Item = (&'a String, &'a Option<T>)>,
) -> Result<T> {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(T::default()) };
    match entries.find(|(each, _)| *each == name) {
        Some((_, entry)) => Ok(entry.clone().unwrap_or_default()),
        None => refuse(format!("the kubeconfig has no {kind} {name}; see `kubectl config get-{kind}s`")),
    }
}

/// One word for a shell.
pub fn quoted(word: &str) -> String {
    if word.contains(super::output::steers) {
        return format!("$'{}'", word.as_bytes().escape_ascii());
    }
    shlex::try_quote(word).map_or_else(|_| "''".into(), String::from)
}
