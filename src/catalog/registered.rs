//! What every kind of catalog gets alike: its secrets, kept fresh, and its `include` and `exclude`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use tokio::sync::Mutex;

use super::filter::Filter;
use super::folder::FolderCatalog;
use super::glue::GlueCatalog;
use super::rest::RestCatalog;
use super::source::Source;
use super::sql::SqlCatalog;
use super::{Catalog, CatalogConfig, Listing, TableRef, keys};
use crate::fault::Lasting;
use crate::iceberg::Table;
use crate::options::Options;
use crate::storage::cloud::Cloud;
use crate::storage::{Location, Storage};

pub struct Registered {
    name: String,
    source: Source,
    references: BTreeMap<String, String>,
    filter: Filter,
    /// The catalog, and the secrets that it signed in with.
    session: Mutex<Option<(Options, Arc<dyn Catalog>)>>,
}

impl Registered {
    pub async fn open(config: &CatalogConfig, source: Source) -> Result<Registered> {
        let references = keys::canonical(&config.options).lasting()?;
        let filter = Filter::new(&references).lasting()?;
        let registered =
            Registered { name: config.name.clone(), source, references, filter, session: Mutex::new(None) };
        registered.session().await?;
        Ok(registered)
    }

    /// Secrets are read at every use, so that a rotated file takes effect without a restart.
    async fn session(&self) -> Result<Arc<dyn Catalog>> {
        let options = Options::resolve(&self.references).lasting()?;
        let mut session = self.session.lock().await;
        if let Some((_, catalog)) = session.as_ref().filter(|(used, _)| *used == options) {
            return Ok(catalog.clone());
        }
        let catalog = self.connect(options.clone()).await?;
        *session = Some((options, catalog.clone()));
        Ok(catalog)
    }

    async fn connect(&self, options: Options) -> Result<Arc<dyn Catalog>> {
        let filter = self.filter.clone();
        Ok(match &self.source {
            Source::Folder(path) if path.is_relative() => {
                return Err(anyhow!("the source {} must be an absolute path or a URL", path.display())).lasting();
            }
            Source::Folder(path) => Arc::new(FolderCatalog::new(Storage::local(), Location::from_path(path)?)),
            Source::Bucket(root) => {
                let cloud = Cloud::new(options, vec![root.clone()]).lasting()?;
                Arc::new(FolderCatalog::new(Storage::remote(cloud), root.clone()))
            }
            Source::Rest(url) => Arc::new(RestCatalog::connect(url, options, filter).await?),
            Source::Postgres(url) => Arc::new(SqlCatalog::postgres(&self.name, url, options).await?),
            Source::Sqlite(path) => {
                Arc::new(SqlCatalog::sqlite(&self.name, &Path::new("/").join(path), options).await?)
            }
            Source::Glue { region } => Arc::new(GlueCatalog::new(region.as_deref(), options, filter).await.lasting()?),
        })
    }
}

#[async_trait]
impl Catalog for Registered {
    async fn list(&self) -> Result<Listing> {
        let mut listing = self.session().await?.list().await?;
        listing.tables.retain(|table| self.filter.admits(table));
        listing.tables.sort();
        listing.tables.dedup();
        Ok(listing)
    }

    /// A table that the patterns no longer let through is gone, as far as this catalog goes.
    async fn load(&self, table: &TableRef) -> Result<Option<Table>> {
        if !self.filter.admits(table) {
            return Ok(None);
        }
        self.session().await?.load(table).await
    }
}
