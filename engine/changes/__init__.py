"""What has changed in the user's files, by git or by the snapshots, file by file."""
