//! A relay in front of a service, which records requests, and can hold them back or lose replies.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// The relay. Its threads end with the process.
pub struct Proxy {
    /// Where clients connect.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    sent: Vec<u8>,
    replies_to_lose: usize,
    /// Pieces, either way, up to and with the one in whose place the connection is cut.
    until_cut: Option<usize>,
    /// Requests wait from when these bytes have passed.
    held_from: Option<&'static str>,
}

impl State {
    fn passes_another(&mut self) -> bool {
        let is_due = self.until_cut == Some(1);
        self.until_cut = self.until_cut.filter(|_| !is_due).map(|pieces| pieces - 1);
        !is_due
    }

    fn is_holding(&self) -> bool {
        self.held_from.is_some_and(|text| String::from_utf8_lossy(&self.sent).contains(text))
    }
}

/// Found only in the reply to an attestation: a receipt is indented.
const ATTEMPT_LEAF: &[u8] = b"{\"attempt\":";

const POLL: Duration = Duration::from_millis(2);

impl Proxy {
    /// Relays to `address`.
    pub fn to(address: &str) -> Self {
        let (listener, address) = (TcpListener::bind("127.0.0.1:0").unwrap(), address.to_owned());
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let Ok(server) = TcpStream::connect(&address) else { continue };
                let (requests, replies) = (Arc::clone(&state), Arc::clone(&state));
                relay(&client, &server, move |bytes| {
                    requests.lock().unwrap().sent.extend(bytes);
                    while requests.lock().unwrap().is_holding() {
                        thread::sleep(POLL);
                    }
                    requests.lock().unwrap().passes_another()
                });
                relay(&server, &client, move |bytes| {
                    let mut state = replies.lock().unwrap();
                    let lose = state.replies_to_lose > 0
                        && bytes.windows(ATTEMPT_LEAF.len()).any(|it| it == ATTEMPT_LEAF);
                    state.replies_to_lose -= usize::from(lose);
                    !lose && state.passes_another()
                });
            }
        });
        proxy
    }

    /// Cuts the connection in place of the next `count` replies to attestations.
    pub fn lose_replies(&self, count: usize) {
        self.state.lock().unwrap().replies_to_lose = count;
    }

    /// Cuts a connection in place of the `nth` piece from now. Returns what was left of the last count.
    pub fn cut_at(&self, nth: Option<usize>) -> Option<usize> {
        std::mem::replace(&mut self.state.lock().unwrap().until_cut, nth)
    }

    /// Holds back the request that has `text` in it, and all after it; or with `None`, no longer.
    pub fn hold(&self, text: Option<&'static str>) {
        self.state.lock().unwrap().held_from = text;
    }

    /// Waits until a request is held back.
    pub async fn holding(&self) {
        while !self.state.lock().unwrap().is_holding() {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Every byte that clients have sent.
    pub fn sent(&self) -> Vec<u8> {
        self.state.lock().unwrap().sent.clone()
    }
}

/// Copies pieces until one does not pass, and then shuts `to`.
pub(crate) fn relay(
    from: &TcpStream,
    to: &TcpStream,
    mut passes: impl FnMut(&[u8]) -> bool + Send + 'static,
) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
