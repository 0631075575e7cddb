require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

# Deleting spam, or sorting it within Junk, does not make it wanted. Add your users' names for Trash.
if environment :matches "imap.mailbox" [
  "*Trash*", "*Deleted*", "*Junk*", "*Spam*", "Bin", "*Papierkorb*", "*Gelöscht*", "*Corbeille*",
  "*supprimés*", "*Papelera*", "*eliminados*", "*Cestino*", "*Prullenbak*", "*Lixeira*", "*Корзина*"
] {
  stop;
}

if environment :matches "imap.user" "*" {
  pipe :copy :try "milterd-tell" ["ham", "${1}"];
}
