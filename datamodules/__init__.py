"""Annotation formats, augmentation and LightningDataModules."""
