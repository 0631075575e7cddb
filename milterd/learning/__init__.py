"""From labels and sightings to published models: what `train`, TELL and the nightly job share."""
