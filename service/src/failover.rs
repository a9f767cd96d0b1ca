//! One channel to whichever of several servers says that it is serving.
//!
//! When that changes, the channel's socket is shut. So calls and streams to a server that has frozen
//! fail at once, just as if it had been killed, and the next call reaches its successor.

use std::{
    net::{Shutdown, TcpStream},
    os::fd::AsFd,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Result, bail};
use axum::http::Uri;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{Connection, Credentials, Remote, dial::endpoint};

/// Well within the time for which a new leader waits to hear from its validators.
const ASK_EVERY: Duration = Duration::from_millis(200);
/// Shorter than a leader's lease, so one that is silent has been passed over before another begins.
const PATIENCE: Duration = Duration::from_secs(1);

struct Choice {
    remotes: Vec<Remote>,
    /// Which of them is called.
    chosen: watch::Sender<usize>,
    state: Mutex<State>,
}

struct State {
    is_serving: Vec<bool>,
    /// A second handle on the channel's socket.
    socket: Option<TcpStream>,
}

/// A channel to the one of `remotes` whose `service` is healthy. They share the first one's token.
pub fn connect_to_leader(remotes: Vec<Remote>, service: &'static str) -> Result<Connection> {
    let credentials = match &remotes[..] {
        [] => bail!("there is no address"),
        [only] => return only.connect(),
        [first, ..] => Credentials(first.token.clone()),
    };
    let probes: Vec<_> = remotes.iter().map(Remote::connect).collect::<Result<_>>()?;
    let state = State { is_serving: vec![false; remotes.len()], socket: None }.into();
    let choice = Arc::new(Choice { remotes, chosen: watch::Sender::new(0), state });
    for (number, probe) in probes.into_iter().enumerate() {
        let (choice, mut probe) = (Arc::downgrade(&choice), HealthClient::new(probe));
        tokio::spawn(async move {
            while let Some(choice) = choice.upgrade() {
                let asked = probe.check(HealthCheckRequest { service: service.into() });
                let status = timeout(PATIENCE, asked).await.ok().and_then(Result::ok);
                choice.note(
                    number,
                    status.is_some_and(|it| it.get_ref().status() == ServingStatus::Serving),
                );
                sleep(ASK_EVERY).await;
            }
        });
    }
    let connector = tower::service_fn(move |_| Arc::clone(&choice).open());
    // It names no one server, so that a proxy on the way cannot route by it.
    let channel = endpoint(Uri::from_static("http://leader.invalid"));
    Ok(credentials.on(channel.connect_with_connector_lazy(connector)))
}

impl Choice {
    /// The chosen one stays so until it does not serve and another does.
    fn note(&self, number: usize, is_serving: bool) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.is_serving[number] = is_serving;
        if !state.is_serving[*self.chosen.borrow()]
            && let Some(next) = state.is_serving.iter().position(|it| *it)
        {
            tracing::info!(leader = self.remotes[next].url(), "found the leader");
            self.chosen.send_replace(next);
            state.socket.take().inspect(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
    }

    async fn open(self: Arc<Self>) -> Result<crate::dial::Socket> {
        let mut chosen = self.chosen.subscribe();
        loop {
            let remote = &self.remotes[*chosen.borrow_and_update()];
            let socket = tokio::select! {
                socket = remote.dial() => socket?,
                _ = chosen.changed() => continue,
            };
            let handle = socket.as_fd().try_clone_to_owned()?.into();
            self.state.lock().unwrap_or_else(PoisonError::into_inner).socket = Some(handle);
            if !chosen.has_changed()? {
                return remote.secure(socket).await;
            }
        }
    }
}
