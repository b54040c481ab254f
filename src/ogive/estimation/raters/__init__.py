"""The many-facet model: severities and effects, estimated with the items and populations."""
