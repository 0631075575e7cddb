# Tells milterd of a move into Junk, and of a move from Junk into a folder of wanted mail.
# Written by 'milterd setup' from the [mailboxes] table of milterd.toml. Change the names there.
require ["copy", "environment", "imapsieve", "special-use", "variables",
  "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

if environment :matches "vnd.dovecot.mailbox-from" "*" { set "from" "${1}"; set "from_levels" "/${1}/"; }
if string :matches "${from_levels}" "*.*" { set "from_levels" "${1}/${2}"; }
if string :matches "${from_levels}" "*.*" { set "from_levels" "${1}/${2}"; }
if string :matches "${from_levels}" "*.*" { set "from_levels" "${1}/${2}"; }
if string :matches "${from_levels}" "*.*" { set "from_levels" "${1}/${2}"; }
if string :matches "${from_levels}" "*.*" { set "from_levels" "${1}/${2}"; }
if string :matches "${from_levels}" "*.*" { set "from_levels" "${1}/${2}"; }

if environment :matches "imap.mailbox" "*" { set "to" "${1}"; set "to_levels" "/${1}/"; }
if string :matches "${to_levels}" "*.*" { set "to_levels" "${1}/${2}"; }
if string :matches "${to_levels}" "*.*" { set "to_levels" "${1}/${2}"; }
if string :matches "${to_levels}" "*.*" { set "to_levels" "${1}/${2}"; }
if string :matches "${to_levels}" "*.*" { set "to_levels" "${1}/${2}"; }
if string :matches "${to_levels}" "*.*" { set "to_levels" "${1}/${2}"; }
if string :matches "${to_levels}" "*.*" { set "to_levels" "${1}/${2}"; }

# Each test of a flag opens the folder, so most moves should end here.
if not anyof (specialuse_exists "${from}" "\\Junk", specialuse_exists "${to}" "\\Junk",
string :contains ["${from_levels}", "${to_levels}"] [
  "/Junk/", "/Spam/", "/Junk E-mail/", "/Junk Email/", "/Junk Mail/", "/Junk-E-Mail/", "/Bulk Mail/",
  "/Spamverdacht/", "/UNERWÜNSCHT/", "/Unerwünscht/", "/COURRIER INDÉSIRABLE/", "/Courrier indésirable/",
  "/INDÉSIRABLES/", "/Indésirables/", "/Pourriel/", "/Pourriels/", "/Correo no deseado/", "/No deseado/",
  "/Posta indesiderata/", "/Indesiderata/", "/LIXO ELETRÔNICO/", "/Lixo eletrônico/", "/LIXO ELETRÓNICO/",
  "/Lixo eletrónico/", "/Ongewenste e-mail/", "/Ongewenst/", "/SKRÄPPOST/", "/Skräppost/", "/UØNSKET E-POST/",
  "/Uønsket e-post/", "/SØPPELPOST/", "/Søppelpost/", "/UØNSKET MAIL/", "/Uønsket mail/", "/Roskaposti/",
  "/WIADOMOŚCI-ŚMIECI/", "/Wiadomości-Śmieci/", "/Wiadomości-śmieci/", "/Niechciane/", "/NEVYŽÁDANÁ POŠTA/",
  "/Nevyžádaná pošta/", "/LEVÉLSZEMÉT/", "/Levélszemét/", "/Önemsiz/", "/önemsiz/", "/СПАМ/", "/Спам/",
  "/спам/", "/НЕЖЕЛАТЕЛЬНАЯ ПОЧТА/", "/Нежелательная Почта/", "/нежелательная почта/",
  "/Нежелательная почта/", "/迷惑メール/", "/垃圾邮件/", "/垃圾郵件/", "/스팸함/", "/정크 메일/", "/НЕБАЖАНА ПОШТА/",
  "/Небажана Пошта/", "/небажана пошта/", "/Небажана пошта/", "/НЕЖЕЛАНА ПОЩА/", "/Нежелана Поща/",
  "/нежелана поща/", "/Нежелана поща/", "/NEVYŽIADANÁ POŠTA/", "/Nevyžiadaná pošta/", "/NEŽELENA POŠTA/",
  "/Neželena pošta/", "/E-mail nedorit/", "/Mesaje nesolicitate/", "/Correu brossa/", "/Gereksiz/",
  "/Önemsiz E-posta/", "/önemsiz e-posta/", "/ΑΝΕΠΙΘΎΜΗΤΑ/", "/Ανεπιθύμητα/", "/ανεπιθύμητα/",
  "/ΑΝΕΠΙΘΎΜΗΤΗ ΑΛΛΗΛΟΓΡΑΦΊΑ/", "/Ανεπιθύμητη Αλληλογραφία/", "/ανεπιθύμητη αλληλογραφία/",
  "/Ανεπιθύμητη αλληλογραφία/", "/RÄMPSPOST/", "/Rämpspost/", "/MĒSTULES/", "/Mēstules/", "/ŠLAMŠTAS/",
  "/Šlamštas/", "/šlamštas/", "/THƯ RÁC/", "/Thư rác/", "/BEZVRIJEDNA POŠTA/", "/Bezvrijedna pošta/",
  "/דואר זבל/"
]) { stop; }

if string "${from}" "INBOX" { set "from_role" "wanted"; }
elsif specialuse_exists "${from}" "\\Trash" { set "from_role" "trash"; }
elsif specialuse_exists "${from}" "\\Junk" { set "from_role" "junk"; }
elsif specialuse_exists "${from}" "\\Drafts" { set "from_role" "drafts"; }
elsif specialuse_exists "${from}" "\\Sent" { set "from_role" "sent"; }
elsif specialuse_exists "${from}" "\\Archive" { set "from_role" "wanted"; }
elsif string :contains "${from_levels}" [
  "/Trash/", "/Bin/", "/Deleted/", "/Deleted Items/", "/Deleted Messages/", "/Expunged/", "/Papierkorb/",
  "/GELÖSCHTE ELEMENTE/", "/Gelöschte Elemente/", "/GELÖSCHTE OBJEKTE/", "/Gelöschte Objekte/", "/GELÖSCHT/",
  "/Gelöscht/", "/Corbeille/", "/ÉLÉMENTS SUPPRIMÉS/", "/Éléments supprimés/", "/éléments supprimés/",
  "/Papelera/", "/Elementos eliminados/", "/Cestino/", "/Posta eliminata/", "/Lixeira/", "/Lixo/",
  "/ITENS EXCLUÍDOS/", "/Itens excluídos/", "/Itens eliminados/", "/Prullenbak/", "/Verwijderde items/",
  "/Papperskorg/", "/Papperskorgen/", "/Borttagna objekt/", "/Papirkurv/", "/Slettet post/",
  "/Slettede elementer/", "/Roskakori/", "/Poistetut/", "/Kosz/", "/ELEMENTY USUNIĘTE/",
  "/Elementy usunięte/", "/KOŠ/", "/Koš/", "/ODSTRANĚNÁ POŠTA/", "/Odstraněná pošta/", "/Kuka/",
  "/TÖRÖLT ELEMEK/", "/Törölt elemek/", "/ÇÖP KUTUSU/", "/Çöp kutusu/", "/çöp kutusu/", "/КОРЗИНА/",
  "/Корзина/", "/корзина/", "/УДАЛЕННЫЕ/", "/Удаленные/", "/удаленные/", "/УДАЛЁННЫЕ/", "/Удалённые/",
  "/удалённые/", "/ゴミ箱/", "/ごみ箱/", "/削除済みアイテム/", "/已删除/", "/已删除邮件/", "/垃圾桶/", "/휴지통/", "/지운 편지함/", "/КОШИК/",
  "/Кошик/", "/кошик/", "/ВИДАЛЕНІ/", "/Видалені/", "/видалені/", "/СМІТНИК/", "/Смітник/", "/смітник/",
  "/КОШЧЕ/", "/Кошче/", "/кошче/", "/ИЗТРИТИ/", "/Изтрити/", "/изтрити/", "/COȘ DE GUNOI/", "/Coș de gunoi/",
  "/COŞ DE GUNOI/", "/Coş de gunoi/", "/Gunoi/", "/Elemente Șterse/", "/Elemente șterse/", "/KÔŠ/", "/Kôš/",
  "/ODSTRÁNENÉ POLOŽKY/", "/Odstránené položky/", "/Smeti/", "/SMEĆE/", "/Smeće/", "/Paperera/", "/ÇÖP/",
  "/Çöp/", "/çöp/", "/SILINMIŞ ÖĞELER/", "/Silinmiş Öğeler/", "/silinmiş öğeler/", "/ΚΆΔΟΣ/", "/Κάδος/",
  "/κάδος/", "/ΔΙΑΓΡΑΜΜΈΝΑ/", "/Διαγραμμένα/", "/διαγραμμένα/", "/PRÜGIKAST/", "/Prügikast/", "/Miskaste/",
  "/ŠIUKŠLINĖ/", "/Šiukšlinė/", "/šiukšlinė/", "/Sampah/", "/THÙNG RÁC/", "/Thùng rác/", "/אשפה/",
  "/المهملات/"
] { set "from_role" "trash"; }
elsif string :contains "${from_levels}" [
  "/Junk/", "/Spam/", "/Junk E-mail/", "/Junk Email/", "/Junk Mail/", "/Junk-E-Mail/", "/Bulk Mail/",
  "/Spamverdacht/", "/UNERWÜNSCHT/", "/Unerwünscht/", "/COURRIER INDÉSIRABLE/", "/Courrier indésirable/",
  "/INDÉSIRABLES/", "/Indésirables/", "/Pourriel/", "/Pourriels/", "/Correo no deseado/", "/No deseado/",
  "/Posta indesiderata/", "/Indesiderata/", "/LIXO ELETRÔNICO/", "/Lixo eletrônico/", "/LIXO ELETRÓNICO/",
  "/Lixo eletrónico/", "/Ongewenste e-mail/", "/Ongewenst/", "/SKRÄPPOST/", "/Skräppost/", "/UØNSKET E-POST/",
  "/Uønsket e-post/", "/SØPPELPOST/", "/Søppelpost/", "/UØNSKET MAIL/", "/Uønsket mail/", "/Roskaposti/",
  "/WIADOMOŚCI-ŚMIECI/", "/Wiadomości-Śmieci/", "/Wiadomości-śmieci/", "/Niechciane/", "/NEVYŽÁDANÁ POŠTA/",
  "/Nevyžádaná pošta/", "/LEVÉLSZEMÉT/", "/Levélszemét/", "/Önemsiz/", "/önemsiz/", "/СПАМ/", "/Спам/",
  "/спам/", "/НЕЖЕЛАТЕЛЬНАЯ ПОЧТА/", "/Нежелательная Почта/", "/нежелательная почта/",
  "/Нежелательная почта/", "/迷惑メール/", "/垃圾邮件/", "/垃圾郵件/", "/스팸함/", "/정크 메일/", "/НЕБАЖАНА ПОШТА/",
  "/Небажана Пошта/", "/небажана пошта/", "/Небажана пошта/", "/НЕЖЕЛАНА ПОЩА/", "/Нежелана Поща/",
  "/нежелана поща/", "/Нежелана поща/", "/NEVYŽIADANÁ POŠTA/", "/Nevyžiadaná pošta/", "/NEŽELENA POŠTA/",
  "/Neželena pošta/", "/E-mail nedorit/", "/Mesaje nesolicitate/", "/Correu brossa/", "/Gereksiz/",
  "/Önemsiz E-posta/", "/önemsiz e-posta/", "/ΑΝΕΠΙΘΎΜΗΤΑ/", "/Ανεπιθύμητα/", "/ανεπιθύμητα/",
  "/ΑΝΕΠΙΘΎΜΗΤΗ ΑΛΛΗΛΟΓΡΑΦΊΑ/", "/Ανεπιθύμητη Αλληλογραφία/", "/ανεπιθύμητη αλληλογραφία/",
  "/Ανεπιθύμητη αλληλογραφία/", "/RÄMPSPOST/", "/Rämpspost/", "/MĒSTULES/", "/Mēstules/", "/ŠLAMŠTAS/",
  "/Šlamštas/", "/šlamštas/", "/THƯ RÁC/", "/Thư rác/", "/BEZVRIJEDNA POŠTA/", "/Bezvrijedna pošta/",
  "/דואר זבל/"
] { set "from_role" "junk"; }

if string "${to}" "INBOX" { set "to_role" "wanted"; }
elsif specialuse_exists "${to}" "\\Trash" { set "to_role" "trash"; }
elsif specialuse_exists "${to}" "\\Junk" { set "to_role" "junk"; }
elsif specialuse_exists "${to}" "\\Drafts" { set "to_role" "drafts"; }
elsif specialuse_exists "${to}" "\\Sent" { set "to_role" "sent"; }
elsif specialuse_exists "${to}" "\\Archive" { set "to_role" "wanted"; }
elsif string :contains "${to_levels}" [
  "/Trash/", "/Bin/", "/Deleted/", "/Deleted Items/", "/Deleted Messages/", "/Expunged/", "/Papierkorb/",
  "/GELÖSCHTE ELEMENTE/", "/Gelöschte Elemente/", "/GELÖSCHTE OBJEKTE/", "/Gelöschte Objekte/", "/GELÖSCHT/",
  "/Gelöscht/", "/Corbeille/", "/ÉLÉMENTS SUPPRIMÉS/", "/Éléments supprimés/", "/éléments supprimés/",
  "/Papelera/", "/Elementos eliminados/", "/Cestino/", "/Posta eliminata/", "/Lixeira/", "/Lixo/",
  "/ITENS EXCLUÍDOS/", "/Itens excluídos/", "/Itens eliminados/", "/Prullenbak/", "/Verwijderde items/",
  "/Papperskorg/", "/Papperskorgen/", "/Borttagna objekt/", "/Papirkurv/", "/Slettet post/",
  "/Slettede elementer/", "/Roskakori/", "/Poistetut/", "/Kosz/", "/ELEMENTY USUNIĘTE/",
  "/Elementy usunięte/", "/KOŠ/", "/Koš/", "/ODSTRANĚNÁ POŠTA/", "/Odstraněná pošta/", "/Kuka/",
  "/TÖRÖLT ELEMEK/", "/Törölt elemek/", "/ÇÖP KUTUSU/", "/Çöp kutusu/", "/çöp kutusu/", "/КОРЗИНА/",
  "/Корзина/", "/корзина/", "/УДАЛЕННЫЕ/", "/Удаленные/", "/удаленные/", "/УДАЛЁННЫЕ/", "/Удалённые/",
  "/удалённые/", "/ゴミ箱/", "/ごみ箱/", "/削除済みアイテム/", "/已删除/", "/已删除邮件/", "/垃圾桶/", "/휴지통/", "/지운 편지함/", "/КОШИК/",
  "/Кошик/", "/кошик/", "/ВИДАЛЕНІ/", "/Видалені/", "/видалені/", "/СМІТНИК/", "/Смітник/", "/смітник/",
  "/КОШЧЕ/", "/Кошче/", "/кошче/", "/ИЗТРИТИ/", "/Изтрити/", "/изтрити/", "/COȘ DE GUNOI/", "/Coș de gunoi/",
  "/COŞ DE GUNOI/", "/Coş de gunoi/", "/Gunoi/", "/Elemente Șterse/", "/Elemente șterse/", "/KÔŠ/", "/Kôš/",
  "/ODSTRÁNENÉ POLOŽKY/", "/Odstránené položky/", "/Smeti/", "/SMEĆE/", "/Smeće/", "/Paperera/", "/ÇÖP/",
  "/Çöp/", "/çöp/", "/SILINMIŞ ÖĞELER/", "/Silinmiş Öğeler/", "/silinmiş öğeler/", "/ΚΆΔΟΣ/", "/Κάδος/",
  "/κάδος/", "/ΔΙΑΓΡΑΜΜΈΝΑ/", "/Διαγραμμένα/", "/διαγραμμένα/", "/PRÜGIKAST/", "/Prügikast/", "/Miskaste/",
  "/ŠIUKŠLINĖ/", "/Šiukšlinė/", "/šiukšlinė/", "/Sampah/", "/THÙNG RÁC/", "/Thùng rác/", "/אשפה/",
  "/المهملات/"
] { set "to_role" "trash"; }
elsif string :contains "${to_levels}" [
  "/Junk/", "/Spam/", "/Junk E-mail/", "/Junk Email/", "/Junk Mail/", "/Junk-E-Mail/", "/Bulk Mail/",
  "/Spamverdacht/", "/UNERWÜNSCHT/", "/Unerwünscht/", "/COURRIER INDÉSIRABLE/", "/Courrier indésirable/",
  "/INDÉSIRABLES/", "/Indésirables/", "/Pourriel/", "/Pourriels/", "/Correo no deseado/", "/No deseado/",
  "/Posta indesiderata/", "/Indesiderata/", "/LIXO ELETRÔNICO/", "/Lixo eletrônico/", "/LIXO ELETRÓNICO/",
  "/Lixo eletrónico/", "/Ongewenste e-mail/", "/Ongewenst/", "/SKRÄPPOST/", "/Skräppost/", "/UØNSKET E-POST/",
  "/Uønsket e-post/", "/SØPPELPOST/", "/Søppelpost/", "/UØNSKET MAIL/", "/Uønsket mail/", "/Roskaposti/",
  "/WIADOMOŚCI-ŚMIECI/", "/Wiadomości-Śmieci/", "/Wiadomości-śmieci/", "/Niechciane/", "/NEVYŽÁDANÁ POŠTA/",
  "/Nevyžádaná pošta/", "/LEVÉLSZEMÉT/", "/Levélszemét/", "/Önemsiz/", "/önemsiz/", "/СПАМ/", "/Спам/",
  "/спам/", "/НЕЖЕЛАТЕЛЬНАЯ ПОЧТА/", "/Нежелательная Почта/", "/нежелательная почта/",
  "/Нежелательная почта/", "/迷惑メール/", "/垃圾邮件/", "/垃圾郵件/", "/스팸함/", "/정크 메일/", "/НЕБАЖАНА ПОШТА/",
  "/Небажана Пошта/", "/небажана пошта/", "/Небажана пошта/", "/НЕЖЕЛАНА ПОЩА/", "/Нежелана Поща/",
  "/нежелана поща/", "/Нежелана поща/", "/NEVYŽIADANÁ POŠTA/", "/Nevyžiadaná pošta/", "/NEŽELENA POŠTA/",
  "/Neželena pošta/", "/E-mail nedorit/", "/Mesaje nesolicitate/", "/Correu brossa/", "/Gereksiz/",
  "/Önemsiz E-posta/", "/önemsiz e-posta/", "/ΑΝΕΠΙΘΎΜΗΤΑ/", "/Ανεπιθύμητα/", "/ανεπιθύμητα/",
  "/ΑΝΕΠΙΘΎΜΗΤΗ ΑΛΛΗΛΟΓΡΑΦΊΑ/", "/Ανεπιθύμητη Αλληλογραφία/", "/ανεπιθύμητη αλληλογραφία/",
  "/Ανεπιθύμητη αλληλογραφία/", "/RÄMPSPOST/", "/Rämpspost/", "/MĒSTULES/", "/Mēstules/", "/ŠLAMŠTAS/",
  "/Šlamštas/", "/šlamštas/", "/THƯ RÁC/", "/Thư rác/", "/BEZVRIJEDNA POŠTA/", "/Bezvrijedna pošta/",
  "/דואר זבל/"
] { set "to_role" "junk"; }
elsif string :contains "${to_levels}" [
  "/Drafts/", "/Draft/", "/Templates/", "/Outbox/", "/ENTWÜRFE/", "/Entwürfe/", "/Brouillons/",
  "/Borradores/", "/Bozze/", "/Rascunhos/", "/Concepten/", "/Utkast/", "/Kladder/", "/Luonnokset/",
  "/Kopie robocze/", "/Wersje robocze/", "/Koncepty/", "/Piszkozatok/", "/Taslaklar/", "/ЧЕРНОВИКИ/",
  "/Черновики/", "/черновики/", "/下書き/", "/草稿/", "/草稿箱/", "/임시 보관함/", "/ЧЕРНЕТКИ/", "/Чернетки/",
  "/чернетки/", "/ЧЕРНОВИ/", "/Чернови/", "/чернови/", "/Ciorne/", "/SCHIȚE/", "/Schițe/", "/Osnutki/",
  "/Skice/", "/Esborranys/", "/ΠΡΌΧΕΙΡΑ/", "/Πρόχειρα/", "/πρόχειρα/"
] { set "to_role" "drafts"; }
elsif string :contains "${to_levels}" [
  "/Sent/", "/Sent Items/", "/Sent Messages/", "/Sent Mail/", "/sent-mail/", "/Gesendet/",
  "/Gesendete Elemente/", "/Gesendete Objekte/", "/ENVOYÉS/", "/Envoyés/", "/ÉLÉMENTS ENVOYÉS/",
  "/Éléments envoyés/", "/éléments envoyés/", "/MESSAGES ENVOYÉS/", "/Messages envoyés/", "/Enviados/",
  "/Enviadas/", "/Elementos enviados/", "/Itens enviados/", "/Inviata/", "/Inviati/", "/Posta inviata/",
  "/Verzonden/", "/Verzonden items/", "/Skickat/", "/Sendt/", "/Sendt post/", "/Sendte elementer/",
  "/LÄHETETYT/", "/Lähetetyt/", "/WYSŁANE/", "/Wysłane/", "/ELEMENTY WYSŁANE/", "/Elementy wysłane/",
  "/ODESLANÉ/", "/Odeslané/", "/ODESLANÁ POŠTA/", "/Odeslaná pošta/", "/ELKÜLDÖTT ELEMEK/",
  "/Elküldött elemek/", "/ОТПРАВЛЕННЫЕ/", "/Отправленные/", "/отправленные/", "/送信済み/", "/送信済みアイテム/", "/已发送/",
  "/已发送邮件/", "/寄件備份/", "/보낸 편지함/", "/НАДІСЛАНІ/", "/Надіслані/", "/надіслані/", "/ИЗПРАТЕНИ/", "/Изпратени/",
  "/изпратени/", "/Trimise/", "/Elemente trimise/", "/ODOSLANÉ/", "/Odoslané/", "/ODOSLANÁ POŠTA/",
  "/Odoslaná pošta/", "/Poslano/", "/Enviats/", "/GÖNDERILMIŞ ÖĞELER/", "/Gönderilmiş Öğeler/",
  "/gönderilmiş öğeler/", "/GÖNDERILENLER/", "/Gönderilenler/", "/ΑΠΕΣΤΑΛΜΈΝΑ/", "/Απεσταλμένα/",
  "/απεσταλμένα/", "/Terkirim/"
] { set "to_role" "sent"; }
elsif string :contains "${to_levels}" [
  "/Archive/", "/Archives/", "/Archived/", "/Saved/", "/saved-messages/", "/Archiv/", "/Archivo/",
  "/Archivados/", "/Archivio/", "/Arquivo/", "/Arquivo Morto/", "/Archief/", "/Arkiv/", "/Arkisto/",
  "/Archiwum/", "/ARCHÍV/", "/Archív/", "/ARCHÍVUM/", "/Archívum/", "/ARHIVĂ/", "/Arhivă/", "/ARŞIV/",
  "/Arşiv/", "/АРХИВ/", "/Архив/", "/архив/", "/АРХІВ/", "/Архів/", "/архів/", "/アーカイブ/", "/归档/", "/存档/",
  "/封存/"
] { set "to_role" "wanted"; }

if environment :matches "imap.user" "*" { set "user" "${1}"; }
if allof (string "${to_role}" "junk", not string "${from_role}" "junk") {
  pipe :copy :try "milterd-tell" ["spam", "${user}"];
} elsif allof (string "${from_role}" "junk", string "${to_role}" "wanted") {
  pipe :copy :try "milterd-tell" ["ham", "${user}"];
}
