//! Runs the core's Redis commands.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, Value};
use tokio::sync::Mutex;
use toolgate_host::Error;

/// A Redis server, and the one connection to it that all requests share.
#[derive(Clone)]
pub(crate) struct Redis {
    client: Client,
    shared: Arc<Mutex<Option<Link>>>,
}

#[derive(Clone)]
struct Link {
    connection: MultiplexedConnection,
    /// A request was dropped before its answer came, so the connection may hang.
    is_suspect: Arc<AtomicBool>,
}

/// A request's use of a link. Unless it ends with an answer, later requests open a new connection.
struct Use {
    link: Link,
    is_answered: bool,
}

impl Drop for Use {
    fn drop(&mut self) {
        if !self.is_answered {
            self.link.is_suspect.store(true, Ordering::Relaxed);
        }
    }
}

impl Redis {
    pub(crate) fn new(url: &str) -> Result<Self, Error> {
        let client =
            Client::open(url).map_err(|error| Error::caused("REDIS_URL (--redis-url)", &error))?;
        Ok(Self {
            client,
            shared: Arc::default(),
        })
    }

    pub(crate) async fn run(&self, commands: Vec<Vec<String>>) -> RedisResult<Vec<Vec<String>>> {
        let mut transaction = redis::pipe();
        transaction.atomic();
        for words in commands {
            transaction.add_command(redis::Cmd::new()).arg(words);
        }
        let mut using = self.link().await?;
        // The server may have restarted since the last request, and a transaction is not safe to send twice.
        let ping = redis::cmd("PING")
            .exec_async(&mut using.link.connection)
            .await;
        if ping.is_err_and(|error| error.is_unrecoverable_error() || error.is_io_error()) {
            drop(using);
            using = self.link().await?;
        }
        let replies: RedisResult<Vec<Value>> =
            transaction.query_async(&mut using.link.connection).await;
        // A full Redis refuses writes, but its connection is sound. Any other error gets a new
        // connection, since after a failover only that reaches the new primary.
        using.is_answered = match &replies {
            Ok(_) => true,
            Err(error) => error.to_string().contains("maxmemory"),
        };
        replies?.into_iter().map(flatten).collect()
    }

    async fn link(&self) -> RedisResult<Use> {
        // It stays locked while connecting, so that requests which come together share one connection.
        let mut shared = self.shared.lock().await;
        shared.take_if(|link| link.is_suspect.load(Ordering::Relaxed));
        let link = match shared.clone() {
            Some(link) => link,
            None => shared.insert(self.connect().await?).clone(),
        };
        Ok(Use {
            link,
            is_answered: false,
        })
    }

    async fn connect(&self) -> RedisResult<Link> {
        // The core times the request out.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        Ok(Link {
            connection: self
                .client
                .get_multiplexed_async_connection_with_config(&config)
                .await?,
            is_suspect: Arc::default(),
        })
    }
}

fn flatten(value: Value) -> RedisResult<Vec<String>> {
    let items = match value {
        Value::Nil => Vec::new(),
        Value::Array(items) | Value::Set(items) => items,
        Value::Map(pairs) => pairs.into_iter().flat_map(<[Value; 2]>::from).collect(),
        scalar => return Ok(vec![redis::from_redis_value(scalar)?]),
    };
    Ok(items
        .into_iter()
        .map(flatten)
        .collect::<RedisResult<Vec<_>>>()?
        .concat())
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").finish_non_exhaustive()
    }
}
