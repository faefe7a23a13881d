# Only the link and perfect CSI. Add entries as in standard.yaml.
{}
