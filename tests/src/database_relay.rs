//! A relay in front of PostgreSQL, which can spoil the commit of a batch.

use std::{
    io::{BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use crate::{Postgres, proxy::relay};

/// What becomes of a statement with a batch in it. It commits when its last message, Sync, arrives.
#[derive(Clone, Copy)]
pub enum CommitFault {
    /// The connection is cut in place of the Sync.
    CutBefore,
    /// It is cut in place of the answer.
    CutAfter,
    /// The Sync is kept back, and the database's end stays open.
    LeftOpen,
}

/// The relay. Its threads end with the process.
pub struct DatabaseRelay {
    /// Where a ledger finds the database through it.
    pub url: String,
    next: Arc<Mutex<Option<CommitFault>>>,
}

impl DatabaseRelay {
    /// Relays to `database`.
    pub fn to(database: &Postgres) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), database.port);
        let url = format!("postgres://ledger@{}/log", listener.local_addr().unwrap());
        let next = Arc::<Mutex<_>>::default();
        let shared = Arc::clone(&next);
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (next, is_muted) = (Arc::clone(&shared), Arc::new(AtomicBool::new(false)));
                let muted = Arc::clone(&is_muted);
                relay(&server, &client, move |_| !muted.load(Ordering::Relaxed));
                thread::spawn(move || {
                    pass_requests(&client, &server, &next, &is_muted).ok();
                    server.shutdown(Shutdown::Write).ok();
                });
            }
        });
        Self { url, next }
    }

    /// Waits until that has happened to the next batch.
    pub async fn spoil(&self, fault: CommitFault) {
        *self.next.lock().unwrap() = Some(fault);
        while self.next.lock().unwrap().is_some() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

/// Each message is a tag, which the first lacks, and a length that counts itself.
fn pass_requests(
    client: &TcpStream,
    mut server: &TcpStream,
    next: &Mutex<Option<CommitFault>>,
    is_muted: &AtomicBool,
) -> std::io::Result<()> {
    server.set_nodelay(true)?;
    let (mut client, mut header, mut has_batch) = (BufReader::new(client), 4, false);
    loop {
        let mut message = vec![0; header];
        client.read_exact(&mut message)?;
        let length = u32::from_be_bytes(*message.last_chunk().unwrap());
        client.by_ref().take(u64::from(length) - 4).read_to_end(&mut message)?;
        header = 5;
        has_batch |= message.windows(7).take(4096).any(|it| it == b"BATCH1\n");
        if message[0] == b'S' && std::mem::take(&mut has_batch) {
            let fault = next.lock().unwrap().take();
            match fault {
                Some(CommitFault::CutBefore) => return Ok(()),
                Some(CommitFault::CutAfter) => is_muted.store(true, Ordering::Relaxed),
                Some(CommitFault::LeftOpen) => loop {
                    thread::park();
                },
                None => {}
            }
        }
        server.write_all(&message)?;
    }
}
