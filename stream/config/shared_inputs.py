"""Which inputs serve every entity, such as the sun's position beside each room's own sensors."""

from stream.config.source import EstimatorConfig


def shared_inputs(config: EstimatorConfig) -> list[str]:
    """Those that name no entity, where others do. With `entity: main` an input feeds that entity alone."""
    sources = config.sources()
    if all(source.entity_template() == "main" for source in sources.values()):
        return []
    return [name for name, source in sources.items() if source.entity is None and source.entity_template() == "main"]
